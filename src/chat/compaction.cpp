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
// Whatever its wording, an agent's instruction for a summary is at least this long.
constexpr std::size_t kShortestInstruction = 1000;

bool has_phrase(std::string_view text) {
    return std::ranges::any_of(kPhrasesOfCompaction, [&](std::string_view phrase) { return contains(text, phrase); });
}

// A skill's text follows its call's result too, and so does what a user says after stopping a call.
bool follows_plain_result(const std::vector<Message>& messages) {
    const auto reply = std::ranges::find(messages.rbegin(), messages.rend(), "assistant", &Message::role);
    return messages[messages.size() - 2].role == "tool" && reply != messages.rend() &&
           std::ranges::count(reply->tool_calls, "Skill", &ToolCall::name) == 0 &&
           !contains(messages.back().content, "[Request interrupted");
}

}  // namespace

bool asks_for_summary(const Conversation& conversation) {
    if (conversation.origin.purpose == Purpose::compaction) return true;
    const std::vector<Message>& messages = conversation.messages;
    if (messages.size() < 2 || messages.back().role != "user") return false;
    const bool has_replies = count_replies(messages) > 0;
    if (conversation.tools.empty() && messages.front().role == "system" && conversation.origin.is_agent)
        return has_phrase(messages.front().content) || (has_replies && has_phrase(messages.back().content));

    if (conversation.tools.empty() || conversation.has_kept_tools) return false;
    const std::string words = split_context(messages.back().content).words;
    if (has_replies && has_phrase(words)) return true;
    return conversation.origin.is_agent && words.size() >= kShortestInstruction && follows_plain_result(messages);
}

}  // namespace reprise::chat
