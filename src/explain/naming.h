// Names a conversation by its user's first question, and its client as people know it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/template.h"
#include "explain/profile.h"

namespace reprise::explain {

enum class ConversationKind : std::uint8_t { chat, sub_agent, side_request, raw_prompts };

// Says which conversation a request belongs to.
struct Label {
    Hash key = 0;    // It follows from the request alone, so it is the same after the model has slept.
    Hash joins = 0;  // The key of the conversation that the request goes on with, if its own is new.
    std::string name;
    std::string client;
    ConversationKind kind = ConversationKind::chat;
    bool has_examples = false;  // Its first turns are the client's, and the same in all of its conversations.

    static Label of(const chat::Conversation& conversation);
    // All of one program's prompts that are no chat count as one conversation.
    static Label of_raw_prompt(std::string_view program);
};

// Names a conversation of which only the rendered prompt is left.
class PromptNamer {
public:
    explicit PromptNamer(const chat::Template& chat_template);

    // Empty if no question can be found.
    std::string name_of(std::string_view prompt) const;

private:
    // What the template writes around a user's message.
    std::string before_;
    std::string after_;
};

}  // namespace reprise::explain
