#pragma once

#include <compare>
#include <functional>

#include "explain/divergence.h"
#include "explain/naming.h"
#include "explain/profile.h"

namespace reprise::explain {

// A chat request. Once it is answered, its messages and tokens end with the reply.
struct Trace {
    Profile profile;
    Tokens tokens;
    int asked = 0;                         // The messages of the request.
    Cause kind = Cause::new_conversation;  // What the first request of its conversation was taken for.
    std::vector<Hash> tasks;               // Those of its reply.
    Label label;
    Digest tenant;
};

// How much a request shares with an earlier one. The fields are compared in order, and greater is closer.
struct Kinship {
    bool opens_alike = false;  // They are of one conversation, and have the same first question.
    int turns = 0;             // The turns that both have, if they are of one conversation. Otherwise zero.
    int leading = 0;           // Messages that are equal from the start.
    bool resembles = false;
    int tokens = 0;

    static Kinship of(const Trace& now, const Trace& earlier);
    auto operator<=>(const Kinship&) const = default;
};

struct Rendering {
    std::function<std::string(TokenSpan)> spell;
    bool recalls = false;  // Reasoning that a client drops is put back.
    bool defers_edits = false;
    // Says why the state of the last run cannot be used. It gives nothing if there is no such state.
    std::function<std::string()> how_stored_state_differs = [] { return std::string(); };
};

// For two requests of one conversation. Those of two get only the place of their divergence, and no cause.
Divergence diagnose(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering);

}  // namespace reprise::explain
