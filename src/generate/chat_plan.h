#pragma once

#include "generate/generation.h"
#include "prompt/chat_style.h"

namespace reprise::generate {

// A chat request, with the prompt that its reply will follow.
struct ChatRequest {
    const chat::Conversation& conversation;
    const std::string& prompt_text;
    bool describes_other_tools = false;  // The prompt has tools beside the callable ones.
    bool parses_reply = true;
};

// Throws InvalidInput if the request's demands cannot be enforced.
ReplyPlan plan_chat_reply(const ChatRequest& request, ReplySettings settings, const prompt::ChatStyle& style,
                          const engine::Vocabulary& vocabulary);

}  // namespace reprise::generate
