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
    std::string_view remark;       // For waste, in the request's log line.
    std::string_view for_authors;  // Only someone who can change the client's code can follow this advice.
    bool is_deferrable = false;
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
    std::string advice;
    std::optional<int> message;  // It counts as the request does. Text from another field has only a role.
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
    bool is_deferred = false;  // These counts are of another prompt than the exact one.
};

std::optional<Explanation> explanation_of(const Divergence& divergence, const Account& account, TokenSpan prompt,
                                          const Profile& profile, const Rendering& rendering);

}  // namespace reprise::explain
