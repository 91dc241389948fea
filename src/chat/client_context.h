// Agents put text of their own into user messages, such as the date or the project's instructions. They mark it with
// tags. Only the tags of known agents count, so that nothing which a user wrote is taken for such context.
#pragma once

#include <string>
#include <string_view>

namespace reprise::chat {

struct UserText {
    std::string context;
    std::string words;  // The user's own, without outer blanks.
    int blocks = 0;     // The context has this many.
};

UserText split_context(std::string_view content);

// The bytes of context, and of blanks around it, that come before the user's first word.
std::size_t leading_context_size(std::string_view content);

}  // namespace reprise::chat
