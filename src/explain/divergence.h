// Where a request diverges from the most similar earlier one, and why.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "types/token.h"

namespace reprise::explain {

// Templates rewrite a few tokens around every reply. That many need no explanation.
inline constexpr int kSlack = 16;

// What the client or the template did. The cache's own causes are scheduler::Waste.
enum class Cause : std::uint8_t {
    system_text_changed,
    tools_reordered,
    tools_changed,
    reasoning_dropped,
    reasoning_not_returned,
    history_pruned,
    history_edited,
    regenerated,
    no_history_sent,
    new_conversation,
    settings_changed,
    rendered_differently,
    compaction,
    sub_agent,
    side_request,
    new_session,
    stored_otherwise,
    unknown,
};

struct Divergence {
    std::optional<Cause> cause;  // None if the request extends the earlier one.
    std::optional<int> message;
    int token = 0;
    Tokens rest;                  // The earlier request and its reply, from `token` on.
    bool is_foreign = false;      // The earlier request came from another author.
    bool keeps_messages = false;  // All of the earlier request's messages are still there.
};

// Counts the tokens of `fresh` that lie in runs which also occur anywhere in `old`.
int count_repeated(TokenSpan fresh, TokenSpan old);

}  // namespace reprise::explain
