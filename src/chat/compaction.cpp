#include "chat/compaction.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "chat/client_context.h"

namespace reprise::chat {
namespace {

// These are from the instructions of Claude Code, Codex, OpenCode, and Qwen Code and Gemini CLI.
constexpr std::array<std::string_view, 4> kPhrasesOfCompaction = {"detailed summary of the conversation",
                                                                  "CONTEXT CHECKPOINT COMPACTION",
                                                                  "context summarization", "<state_snapshot>"};
// An agent adds a text of this length to a tool's result only to ask for a summary.
constexpr std::size_t kShortestInstruction = 1000;

bool has_phrase(std::string_view text) {
    return std::ranges::any_of(kPhrasesOfCompaction, [&](std::string_view phrase) { return contains(text, phrase); });
}

}  // namespace

bool asks_for_summary(const Conversation& conversation) {
    if (conversation.origin.purpose == Purpose::compaction) return true;
    const std::vector<Message>& messages = conversation.messages;
    if (messages.size() < 2 || messages.back().role != "user") return false;
    const bool has_replies = std::ranges::count(messages, "assistant", &Message::role) > 0;
    if (conversation.tools.empty() && messages.front().role == "system" && conversation.origin.is_agent)
        return has_phrase(messages.front().content) || (has_replies && has_phrase(messages.back().content));

    const std::string words = split_context(messages.back().content).words;
    if (has_replies && has_phrase(words)) return true;
    // A person who turns tools off in a chat has seldom used them, and an agent never goes on without them.
    if (conversation.has_kept_tools) return std::ranges::count(messages, "tool", &Message::role) > 0;
    const bool follows_result = messages[messages.size() - 2].role == "tool";
    return conversation.origin.is_agent && follows_result && words.size() >= kShortestInstruction;
}

}  // namespace reprise::chat
