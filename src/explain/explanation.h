// What a user is told about a request that did not simply extend an earlier one.
#pragma once

#include <string_view>
#include <variant>

#include "explain/diagnosis.h"
#include "scheduler/request.h"

namespace reprise::explain {

struct Wording {
    std::string_view name;  // In the API.
    std::string_view summary;
    std::string_view advice;
    std::string_view remark;  // For waste, in the request's log line.
};

using AnyCause = std::variant<Cause, scheduler::Waste>;

Wording wording_of(AnyCause cause);

// The text before the divergence, and each prompt's text after it.
struct Quotes {
    std::string shared;
    std::string was;
    std::string now;
};

struct Explanation {
    AnyCause cause = Cause::new_conversation;
    std::optional<int> message;
    std::string role;
    int token = 0;
    Quotes quotes;
    int tokens = 0;  // Tokens that were prefilled although the server had seen the same text before.
    double seconds = 0;
};

// What the cache did with a prompt.
struct Account {
    int known = 0;
    int reused = 0;
    int computed = 0;
    int wasted = 0;
    scheduler::Waste fault = scheduler::Waste::no_checkpoint;
    double seconds = 0;
};

std::optional<Explanation> explanation_of(const Divergence& divergence, const Account& account, TokenSpan prompt,
                                          const Profile& profile, const Rendering& rendering);

}  // namespace reprise::explain
