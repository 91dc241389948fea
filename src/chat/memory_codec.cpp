// A remembered reply as MessagePack. Texts are binary, since a model may write bytes that are not UTF-8.
#include "chat/json.h"
#include "chat/recall.h"

namespace reprise::chat {
namespace {

Json packed(const std::string& text) { return Json::binary({text.begin(), text.end()}); }

std::string text_in(const Json& value) { return {value.get_binary().begin(), value.get_binary().end()}; }

Json packed(const Message& message) {
    Json calls = Json::array();
    for (const ToolCall& call : message.tool_calls)
        calls.push_back(Json::array({packed(call.id), packed(call.name), packed(call.arguments)}));
    return {{"role", packed(message.role)},
            {"content", packed(message.content)},
            {"reasoning", message.reasoning ? packed(*message.reasoning) : Json()},
            {"calls", std::move(calls)}};
}

Message message_in(const Json& value) {
    Message message{.role = text_in(value.at("role")), .content = text_in(value.at("content"))};
    if (!value.at("reasoning").is_null()) message.reasoning = text_in(value.at("reasoning"));
    for (const Json& call : value.at("calls"))
        message.tool_calls.push_back({text_in(call.at(0)), text_in(call.at(1)), text_in(call.at(2))});
    return message;
}

}  // namespace

std::size_t Recall::MemoryCodec::bytes(const Memory& memory) {
    const Message& reply = memory.message;
    std::size_t bytes = sizeof(Memory) + reply.content.size() + (reply.reasoning ? reply.reasoning->size() : 0) +
                        (memory.spelling.tokens.size() * sizeof(Token));
    for (const ToolCall& call : reply.tool_calls) bytes += sizeof(call) + call.name.size() + call.arguments.size();
    return bytes;
}

std::string Recall::MemoryCodec::encode(const Memory& memory) {
    const Json value = {{"message", packed(memory.message)},
                        {"prompt_bytes", memory.spelling.prompt_bytes},
                        {"prompt", packed(memory.spelling.prompt)},
                        {"tokens", memory.spelling.tokens},
                        {"history", packed(memory.place.history)},
                        {"previous", packed(memory.place.previous)},
                        {"previous_index", memory.place.previous_index},
                        {"first_recalled", memory.place.first_recalled},
                        {"recalls_text", memory.extent.text},
                        {"recalls_reasoning", memory.extent.reasoning},
                        {"leaves_trace", memory.extent.trace},
                        {"key", packed(memory.key)}};
    std::string encoded;
    Json::to_msgpack(value, encoded);
    return encoded;
}

std::optional<Recall::Memory> Recall::MemoryCodec::decode(const std::string& encoded) {
    try {
        const Json value = Json::from_msgpack(encoded);
        Memory memory;
        memory.message = message_in(value.at("message"));
        value.at("prompt_bytes").get_to(memory.spelling.prompt_bytes);
        memory.spelling.prompt = text_in(value.at("prompt"));
        value.at("tokens").get_to(memory.spelling.tokens);
        memory.place.history = text_in(value.at("history"));
        memory.place.previous = text_in(value.at("previous"));
        value.at("previous_index").get_to(memory.place.previous_index);
        // A record without these fields is recalled whole.
        memory.place.first_recalled = value.value("first_recalled", memory.place.first_recalled);
        memory.extent.text = value.value("recalls_text", memory.extent.text);
        memory.extent.reasoning = value.value("recalls_reasoning", memory.extent.reasoning);
        memory.extent.trace = value.value("leaves_trace", memory.extent.trace);
        memory.key = text_in(value.at("key"));
        return memory;
    } catch (const Json::exception&) {
        return std::nullopt;
    }
}

}  // namespace reprise::chat
