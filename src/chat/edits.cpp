#include "chat/edits.h"

#include <algorithm>

#include "base/text.h"
#include "chat/client_context.h"
#include "chat/edit_note.h"
#include "chat/recall.h"

namespace reprise::chat {
namespace {

constexpr std::size_t kLongestPlaceholder = 256;
// A change is small if it is at most this long, or at most this part of the text that it changes.
constexpr std::size_t kSmallChange = 512;
constexpr std::size_t kPartOfText = 4;

// Reads a conversation's turns, and gathers the system text and context that lie among them.
class TurnReader {
public:
    explicit TurnReader(const Conversation& conversation) : messages_(conversation.messages) {}

    // Reads on to the next message that is more than instructions. Null at the end.
    const Message* next() {
        for (passed_ = 0; read_ < messages_.size(); ++passed_) {
            if (read_one()) return &messages_[read_ - 1];
        }
        return nullptr;
    }

    // Reads that many messages, if they are there and are only instructions.
    bool pass(std::size_t messages) {
        for (; messages > 0; --messages) {
            if (read_ == messages_.size() || read_one()) return false;
        }
        return true;
    }

    std::size_t read() const { return read_; }
    // The messages that the last call of next() has passed.
    std::size_t passed() const { return passed_; }
    const std::string& instructions() const { return instructions_; }
    // Those of the last user message.
    const std::string& words() const { return words_; }

private:
    bool read_one() {
        const Message& message = messages_[read_++];
        if (message.role == "system") instructions_.append(message.content).push_back('\n');
        if (message.role != "user") return message.role != "system";
        UserText parts = split_context(message.content);
        instructions_ += parts.context;
        words_ = std::move(parts.words);
        return !words_.empty() || parts.context.empty();
    }

    const std::vector<Message>& messages_;
    std::size_t read_ = 0;
    std::size_t passed_ = 0;
    std::string instructions_;
    std::string words_;
};

bool is_same_reply(const Message& was, const Message& now) {
    const bool is_spelled_alike = was.content == now.content && std::ranges::equal(was.tool_calls, now.tool_calls);
    return is_spelled_alike || gist_of(was) == gist_of(now);
}

// Whether `now` is `was` with its text cleared, or cut short. If so, this is the text that only `now` has.
std::optional<std::string_view> placeholder_of_pruning(std::string_view was, std::string_view now) {
    // A client may clear a result that is shorter than its placeholder.
    const bool is_remark = trim(now).starts_with('[') && trim(now).ends_with(']') && contains(trim(now), " ") &&
                           !trim(was).starts_with('[');
    if (now.size() <= kLongestPlaceholder && (is_remark || 2 * now.size() < was.size())) return now;
    if (now.size() + kLongestPlaceholder > was.size()) return std::nullopt;
    // Only whole lines count as kept, so that the quote makes sense.
    const auto same_start = static_cast<std::size_t>(std::ranges::mismatch(was, now).in2 - now.begin());
    const std::size_t line_start = now.substr(0, same_start).rfind('\n') + 1;
    take(now, same_start - line_start < kLongestPlaceholder / 2 ? line_start : same_start);
    now = now.substr(0, now.find('\n', now.size() - common_suffix(was, now)));
    return now.size() <= kLongestPlaceholder ? std::optional(now) : std::nullopt;
}

// What a comparison of two histories has found so far.
struct HistoryEdits {
    EditKinds edits;
    Placeholders placeholders;
    int results = 0;
    std::size_t shared_bytes = 0;

    // Returns whether the one message may stand for the other. The caller compares a user's words.
    bool add(const Message& was, const Message& now) {
        if (was.role != now.role || was.name != now.name) return false;
        if (was.role == "user") return true;
        shared_bytes += was.content.size();
        if (was.role == "assistant") return is_same_reply(was, now) && add_reasoning(was, now);
        ++results;
        return was.content == now.content || (was.role == "tool" && add_result(was, now));
    }

    bool add_reasoning(const Message& was, const Message& now) {
        const std::string_view kept = now.reasoning ? trim(*now.reasoning) : "";
        if (kept == (was.reasoning ? trim(*was.reasoning) : "")) return true;
        edits.insert(Edit::reasoning);
        return kept.empty();
    }

    // Another conversation may make the same calls, but not with the same ids.
    bool add_result(const Message& was, const Message& now) {
        const auto placeholder = placeholder_of_pruning(was.content, now.content);
        if (!placeholder || was.tool_call_id != now.tool_call_id) return false;
        edits.insert(Edit::tool_results);
        if (!trim(*placeholder).empty()) placeholders[trim(*placeholder)].push_back(results);
        return true;
    }
};

bool is_small(const EditNote& note, std::size_t text_bytes) {
    return note.changed_bytes <= std::max(kSmallChange, text_bytes / kPartOfText);
}

}  // namespace

std::vector<std::string_view> EditKinds::names() const {
    std::vector<std::string_view> names;
    for (unsigned bit = 0; const char* name : {"system_text", "tools", "tool_results", "reasoning", "order"}) {
        if (((bits_ >> bit++) & 1U) != 0) names.emplace_back(name);
    }
    return names;
}

std::optional<Edits> find_edits(const Conversation& earlier, const Conversation& now) {
    if (earlier.variables != now.variables || earlier.messages.empty()) return std::nullopt;
    // A template explains how to call tools only if there are any.
    if (earlier.tools.empty() && !now.tools.empty()) return std::nullopt;
    TurnReader old_turns(earlier);
    TurnReader new_turns(now);
    HistoryEdits history;
    while (const Message* was = old_turns.next()) {
        const Message* is = new_turns.next();
        if (is == nullptr || !history.add(*was, *is)) return std::nullopt;
        if (was->role == "user" && old_turns.words() != new_turns.words()) return std::nullopt;
    }
    if (!new_turns.pass(old_turns.passed())) return std::nullopt;
    if (earlier.messages.back().role != now.messages[new_turns.read() - 1].role) return std::nullopt;

    const std::string& instructions = old_turns.instructions();
    const std::optional<EditNote> on_instructions = note_on_instructions(instructions, new_turns.instructions());
    if (!on_instructions || !is_small(*on_instructions, instructions.size() + history.shared_bytes))
        return std::nullopt;
    const ToolsNote on_tools = note_on_tools(earlier.tools, now.tools);
    if (!is_small(on_tools, earlier.tools.size() + history.shared_bytes)) return std::nullopt;
    if (instructions != new_turns.instructions()) history.edits.insert(Edit::system_text);
    if (earlier.tools != now.tools) history.edits.insert(Edit::tools);
    const std::string note = note_on_results(history.placeholders) + on_tools.text + on_instructions->text;
    return Edits{.deferral = {.edits = history.edits, .withdraws_tools = on_tools.withdraws},
                 .note = std::string(trim(note)),
                 .covered = new_turns.read()};
}

}  // namespace reprise::chat
