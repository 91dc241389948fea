#include "chat/probes.h"

#include "chat/json.h"

namespace reprise::chat::probes {

Conversation tool_loop(bool two_calls) {
    Json tools;
    for (const char* name : {kTool, kSecondTool}) {
        const Json properties = {{kTextKey, {{"type", "string"}, {"description", "d"}}},
                                 {kNumberKey, {{"type", "integer"}, {"description", "d"}}}};
        const Json schema = {{"type", "object"}, {"properties", properties}, {"required", {kTextKey}}};
        tools.push_back(
            {{"type", "function"}, {"function", {{"name", name}, {"description", "d"}, {"parameters", schema}}}});
    }
    // Mistral's templates insist on ids of nine characters.
    Message reply = say("assistant", "");
    reply.tool_calls = {{"100000001", kTool, to_text({{kTextKey, kArgument}, {kNumberKey, kNumber}})}};
    if (two_calls) reply.tool_calls.push_back({"100000002", kSecondTool, to_text({{kTextKey, kSecondArgument}})});

    Conversation conversation{.messages = {say("user", kQuestion), reply}, .tools = to_text(tools)};
    for (const ToolCall& call : reply.tool_calls) {
        conversation.messages.emplace_back(say("tool", kResult)).tool_call_id = call.id;
    }
    return conversation;
}

Conversation reasoned_tool_loop() {
    Conversation conversation = tool_loop();
    conversation.messages[1].reasoning = kAnswer;
    return conversation;
}

std::string after(std::string_view text, std::string_view mark) {
    const std::size_t found = text.find(mark);
    return std::string(found == std::string_view::npos ? "" : text.substr(found + mark.size()));
}

std::string between(std::string_view text, std::string_view first, std::string_view second) {
    const std::string rest = after(text, first);
    const std::size_t found = rest.find(second);
    return found == std::string::npos ? "" : rest.substr(0, found);
}

}  // namespace reprise::chat::probes
