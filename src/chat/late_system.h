#pragma once

#include <functional>
#include <string>

#include "chat/conversation.h"

namespace reprise::chat {

// Renders system messages that are not the first message where they stand. Many templates refuse them, drop them, or
// move them to the top, which changes all that follows.
class LateSystem {
public:
    using Render = std::function<std::string(const Conversation&)>;

    LateSystem() = default;
    // `try_render` gives nothing where the template refuses. `role` is what the model calls such a message.
    LateSystem(const Render& try_render, const std::string& role);

    std::string render(Conversation conversation, const Render& render) const;

private:
    std::optional<std::string> insert_blocks(Conversation conversation, const Render& render) const;

    bool native_ = true;
    // Where every message begins with one marker and its role, a system message can be written like the user's.
    std::string opener_;
    std::string head_;
    std::string tail_;
};

}  // namespace reprise::chat
