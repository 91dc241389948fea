#pragma once

#include <compare>
#include <functional>

#include "cache/checkpoint_hints.h"
#include "explain/divergence.h"
#include "explain/profile.h"

namespace reprise::explain {

// A chat request. Once it is answered, its messages and tokens end with the reply.
struct Trace {
    Profile profile;
    Tokens tokens;
    int asked = 0;  // The messages of the request.
};

// How much a request shares with an earlier one. The fields are compared in order, and greater is closer.
struct Kinship {
    int turns = 0;    // Messages after the system text that both have, if they are half of the shorter history.
    int leading = 0;  // Messages that are equal from the start.
    bool resembles = false;
    int tokens = 0;

    static Kinship of(const Trace& now, const Trace& earlier);
    auto operator<=>(const Kinship&) const = default;
};

struct Rendering {
    std::function<std::string(TokenSpan)> spell;
    bool recalls = false;  // Reasoning that a client drops is put back.
};

Cause cause_of_fresh_start(const Profile& now);
Divergence diagnose(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering);

// For a prompt that History does not know: a raw one, or one from before a restart. The radix tree matched its first
// `known` tokens, and held `rest` after them.
Divergence diagnose_from_tree(int length, int known, Tokens rest, const cache::PromptStructure& structure,
                              const Profile& profile);

}  // namespace reprise::explain
