// What a user is told about a request that did not simply extend an earlier one.
#pragma once

#include <string_view>

#include "explain/diagnosis.h"

namespace reprise::explain {

struct Wording {
    std::string_view name;  // In the API.
    std::string_view summary;
    std::string_view advice;
};

Wording wording_of(Cause cause);

// The text before the two prompts part, and each side of it.
struct Quotes {
    std::string shared;
    std::string was;
    std::string now;
};

struct Explanation {
    Cause cause = Cause::new_conversation;
    std::optional<int> message;
    std::string role;
    int token = 0;
    Quotes quotes;
    int tokens = 0;  // Those that were computed although the server had read the same text before.
    double seconds = 0;
};

// What the cache did with a prompt.
struct Account {
    int known = 0;
    int reused = 0;
    int computed = 0;
    int wasted = 0;
    Cause fault = Cause::no_checkpoint;  // Of the waste.
    double seconds = 0;
};

std::optional<Explanation> explanation_of(const Divergence& divergence, const Account& account, TokenSpan prompt,
                                          const Profile& profile, const Rendering& rendering);

}  // namespace reprise::explain
