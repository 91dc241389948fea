#include "chat/history_rules.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/digest.h"
#include "base/text.h"
#include "chat/json.h"

namespace reprise::chat {
namespace {

constexpr std::size_t kShortId = 9;  // Mistral's templates take no other length.

void join_system_to_question(std::vector<Message>& messages) {
    if (messages.empty() || messages.front().role != "system") return;
    messages.front().role = "user";
    if (messages.size() < 2 || messages[1].role != "user") return;
    append_paragraph(messages.front().content, messages[1].content);
    messages.erase(messages.begin() + 1);
}

void write_calls_as_text(Message& reply) {
    for (const ToolCall& call : std::exchange(reply.tool_calls, {})) {
        const Json arguments = try_parse_json(call.arguments).value_or(Json(call.arguments));
        append_paragraph(reply.content, to_text({{"name", call.name}, {"arguments", arguments}}));
    }
}

void write_result_as_text(Message& result) {
    result = {.role = "user", .content = "Result of a tool call:\n" + result.content};
}

// A result whose id matches no open call answers the first that is open, since some clients keep no ids.
void pair_results(std::vector<Message>& messages) {
    std::deque<std::string> open;
    for (Message& message : messages) {
        if (message.role == "tool" && open.empty()) write_result_as_text(message);
        if (message.role != "tool") {
            open.clear();
            for (const ToolCall& call : message.tool_calls) open.push_back(call.id);
            continue;
        }
        const auto own = std::ranges::find(open, message.tool_call_id);
        const auto answered = own == open.end() ? open.begin() : own;
        message.tool_call_id = *answered;
        open.erase(answered);
    }
}

void shorten_id(std::string& id) {
    if (id.size() == kShortId) return;
    id = digest_of({id}).substr(0, kShortId);
    for (char& c : id) c = static_cast<char>('a' + (static_cast<unsigned char>(c) % 26));
}

void put_text_apart_from_calls(std::vector<Message>& messages) {
    for (Message& message : std::exchange(messages, {})) {
        if (!message.tool_calls.empty() && !trim(message.content).empty())
            messages.push_back({.role = "assistant", .content = std::exchange(message.content, {})});
        messages.push_back(std::move(message));
    }
}

// A turn is a question, any number of calls with their results, and an answer.
void complete_turns(const std::string& filler, std::vector<Message>& messages) {
    bool is_asked = false;
    for (Message& message : std::exchange(messages, {})) {
        if (message.role == "user" && is_asked) messages.push_back({.role = "assistant", .content = filler});
        if (message.role == "assistant" && !is_asked) messages.push_back({.role = "user", .content = filler});
        if (message.role != "system") is_asked = message.role != "assistant" || !message.tool_calls.empty();
        messages.push_back(std::move(message));
    }
}

void mend_message(const HistoryMender::Rules& rules, const std::string& filler, Message& message) {
    if (rules.calls_as_text) write_calls_as_text(message);
    if (rules.results_as_text && message.role == "tool") write_result_as_text(message);
    if (rules.no_empty_messages && message.role != "system" && message.content.empty() && message.tool_calls.empty())
        message.content = filler;
    if (!rules.short_ids) return;
    for (ToolCall& call : message.tool_calls) shorten_id(call.id);
    if (message.role == "tool") shorten_id(message.tool_call_id);
}

}  // namespace

void apply_rules(const HistoryMender::Rules& rules, const std::string& filler, std::vector<Message>& messages) {
    if (rules.system_as_question) join_system_to_question(messages);
    for (Message& message : messages) mend_message(rules, filler, message);
    if (rules.lone_results_as_text) pair_results(messages);
    if (rules.text_apart_from_calls) put_text_apart_from_calls(messages);
    const auto first = std::ranges::find_if(messages, [](const Message& it) { return it.role != "system"; });
    const bool asks = std::ranges::count(messages, "user", &Message::role) > 0;
    if (asks ? rules.question_first && first->role != "user" : rules.question_first || rules.some_question)
        messages.insert(first, {.role = "user", .content = filler});
    if (rules.no_call_last && !messages.empty() && !messages.back().tool_calls.empty())
        messages.push_back({.role = "user", .content = filler});
    if (rules.alternation) complete_turns(filler, messages);
}

}  // namespace reprise::chat
