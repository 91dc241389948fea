#pragma once

#include <functional>
#include <string>

#include "chat/conversation.h"

namespace reprise::chat {

// Gemma 4's template prints the text of a reply after the results of its calls, and ends the turn there. This keeps
// the text of a recalled reply before the calls, where the model wrote it.
class EarlyContent {
public:
    EarlyContent() = default;
    explicit EarlyContent(const std::function<std::string(const Conversation&)>& try_render);

    // Call before rendering. It moves the text into the first call's name, so that the template prints it there.
    void hide(Conversation& conversation) const;
    std::string place(std::string rendered) const;

private:
    std::string lead_;  // What opens a call, up to its name. Empty if the template needs no help.
    std::string fence_;
};

}  // namespace reprise::chat
