#include "chat/recall.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "chat/json.h"

namespace reprise::chat {
namespace {

Digest extend(const Digest& history, const Message& message) { return digest_of({history, gist_of(message)}); }

// Adds the call ids to a key, which tells two generations of the same calls apart if the client keeps ids.
Digest with_ids(Digest key, const Message& message) {
    for (const ToolCall& call : message.tool_calls) key = digest_of({key, call.id});
    return key;
}

Digest start_of(const Conversation& conversation) { return digest_of({conversation.client, conversation.session}); }

Digest key_of_tools(const Conversation& conversation) {
    return gist_of_tools(conversation.tools, digest_of({conversation.client}));
}

// The digest of the messages before the first reply.
Digest history_of_opening(const Conversation& conversation) {
    Digest history = start_of(conversation);
    for (const Message& message : conversation.messages) {
        if (message.role == "assistant") break;
        history = extend(history, message);
    }
    return history;
}

Digest key_of_last_request(const Digest& opening) { return digest_of({"last request", opening}); }
// Its entry says that a conversation has opened so without tools.
Digest key_of_plain_chat(const Digest& opening) { return digest_of({"without tools", opening}); }

// Restores a message from memory. Returns whether it now equals what was generated.
bool put_back(const Recall::Memory& memory, Message& message) {
    if (!memory.extent.text) return false;
    const Message& generated = memory.message;
    message.content = generated.content;
    message.recalled = true;
    for (std::size_t i = 0; i < message.tool_calls.size(); ++i) {
        message.tool_calls[i].arguments = generated.tool_calls[i].arguments;
    }
    const std::string sent(trim(message.reasoning.value_or("")));
    const std::string known(trim(generated.reasoning.value_or("")));
    if (sent != known && !(sent.empty() && memory.extent.reasoning)) return false;
    message.reasoning = generated.reasoning;
    return true;
}

bool has_reasoning(const Message& message) { return message.reasoning && !message.reasoning->empty(); }

void restore_reply(const std::shared_ptr<const Recall::Memory>& memory, Message& message, Recall::Restored& restored) {
    const bool had_reasoning = has_reasoning(message);
    if (put_back(*memory, message)) restored.replies.push_back(memory);
    if (memory->extent.trace && !has_reasoning(message)) message.reasoning = kTraceOfReasoning;
    restored.changed = restored.changed || memory->extent.text || memory->extent.trace;
    restored.added_reasoning = restored.added_reasoning || (!had_reasoning && has_reasoning(message));
}

}  // namespace

Digest gist_of(const Message& message) {
    Digest gist = digest_of({message.role, trim(message.content)});
    for (const ToolCall& call : message.tool_calls) {
        const std::optional<Json> arguments = try_parse_json(call.arguments.empty() ? "{}" : call.arguments);
        gist = digest_of({gist, call.name, arguments ? canonical_text(*arguments) : call.arguments});
    }
    return gist;
}

Digest gist_of_tools(const std::string& list, Digest seed) {
    if (list.empty()) return seed;
    std::vector<std::string> tools;
    for (const Json& tool : parse_json(list)) tools.push_back(canonical_text(tool));
    std::ranges::sort(tools);
    for (const std::string& tool : tools) seed = digest_of({seed, tool});
    return seed;
}

Recall::Restored Recall::restore(Conversation& conversation) {
    std::vector<Message>& messages = conversation.messages;
    std::vector<Digest> histories = {start_of(conversation)};
    for (const Message& message : messages) histories.push_back(extend(histories.back(), message));

    Restored restored{.next = {.history = histories.back()}};
    Position& next = restored.next;
    std::shared_ptr<const Memory> later;
    for (std::size_t index = messages.size() - (conversation.continues_reply() ? 1 : 0);
         index-- > next.first_recalled;) {
        Message& message = messages[index];
        if (message.role != "assistant") continue;
        const Digest& key = histories[index + 1];
        auto memory = later && later->place.previous_index == index ? replies_.find(later->place.previous) : nullptr;
        if (!memory && !message.tool_calls.empty()) memory = latest(with_ids(key, message));
        if (!memory) memory = latest(key);
        if (!memory) continue;
        if (!later) {
            next.previous = memory->key;
            next.previous_index = index;
            next.first_recalled = memory->place.first_recalled;
        }
        if (index >= next.first_recalled) restore_reply(memory, message, restored);
        later = memory;
    }
    std::ranges::reverse(restored.replies);
    return restored;
}

void Recall::restore_tools(Conversation& conversation) {
    if (conversation.tools.empty()) return;
    const Digest key = key_of_tools(conversation);
    if (const auto first = tools_.find(key)) {
        conversation.tools = *first;
    } else if (conversation.is_cached) {
        tools_.put(key, conversation.tools);
    }
}

void Recall::keep_tools(Conversation& conversation) {
    const std::span<const Message> messages = conversation.messages;
    if (!conversation.described_tools().empty() || count_replies(messages) == 0) return;
    const Digest opening = history_of_opening(conversation);
    const auto last = tools_.find(key_of_last_request(opening));
    if (!last) return;
    Digest history = start_of(conversation);
    std::size_t known = 0;
    while (known < messages.size() && !last->starts_with(history)) history = extend(history, messages[known++]);
    // Two conversations can open alike, and the one that has no tools must not get the other's.
    if (known == messages.size() || (history == opening && tools_.find(key_of_plain_chat(opening)))) return;
    const auto tools = tools_.find(last->substr(history.size()));
    if (!tools) return;
    conversation.tools = *tools;
    conversation.has_kept_tools = true;
    // An agent never goes on without its tools, but for the one request in which it asks for a summary.
    const bool has_used_tools = std::ranges::count(messages, "tool", &Message::role) > 0;
    if (has_used_tools && count_replies(messages.subspan(known)) <= 1)
        conversation.origin.purpose = Purpose::compaction;
}

void Recall::remember_tools(const Conversation& conversation, const Position& next) {
    if (conversation.has_kept_tools) return;
    const Digest opening = history_of_opening(conversation);
    const bool is_first = count_replies(conversation.messages) == 0;
    if (conversation.tools.empty()) {
        if (is_first) tools_.put(key_of_plain_chat(opening), "", nullptr);
        return;
    }
    std::string last = next.history + key_of_tools(conversation);
    // What is known of first requests stays in RAM, which spares every chat a file.
    if (is_first) {
        tools_.put(key_of_last_request(opening), std::move(last), nullptr);
    } else {
        tools_.put(key_of_last_request(opening), std::move(last));
    }
}

void Recall::remember(const Position& place, Message reply, Spelling spelling, Extent extent) {
    reply.content = as_sent(reply.content);
    const Digest history = extend(place.history, reply);
    const Digest with_its_ids = with_ids(history, reply);
    const Digest name = random_word(24);
    replies_.put(
        name,
        {.message = std::move(reply), .spelling = std::move(spelling), .place = place, .extent = extent, .key = name});
    latest_.put(history, name);
    if (with_its_ids != history) latest_.put(with_its_ids, name);
}

void Recall::let_go(const Position& next) {
    const auto last = replies_.find(next.previous);
    if (!last) return;
    Memory memory = *last;
    memory.place.first_recalled = next.previous_index + 1;
    replies_.put(next.previous, std::move(memory));
}

std::shared_ptr<const Recall::Memory> Recall::latest(const Digest& history) {
    const auto key = latest_.find(history);
    return key ? replies_.find(*key) : nullptr;
}

}  // namespace reprise::chat
