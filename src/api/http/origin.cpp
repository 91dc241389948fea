#include "api/http/origin.h"

#include <httplib.h>

#include <algorithm>
#include <array>

#include "chat/json.h"
#include "chat/schema.h"

namespace reprise::api {
namespace {

// Their User-Agent headers begin so.
constexpr std::array<std::string_view, 5> kAgents = {"claude-cli", "codex", "opencode", "QwenCode", "GeminiCLI"};

std::string first_header(const httplib::Request& request, std::initializer_list<const char*> names) {
    const auto* const name = std::ranges::find_if(names, [&](const char* it) { return request.has_header(it); });
    return name == names.end() ? "" : request.get_header_value(*name);
}

chat::Purpose purpose_of(const httplib::Request& request) {
    const Json turn = try_parse_json(request.get_header_value("x-codex-turn-metadata")).value_or(Json());
    const std::string parent =
        first_header(request, {"x-openai-subagent", "x-claude-code-agent-id", "x-parent-session-id"});
    if (chat::member(turn, "request_kind") == "compaction" || parent == "compact") return chat::Purpose::compaction;
    return parent.empty() ? chat::Purpose::unstated : chat::Purpose::sub_agent;
}

}  // namespace

chat::Origin origin_of(const httplib::Request& request) {
    const std::string agent = request.get_header_value("User-Agent");
    return {.program = agent.substr(0, agent.find_first_of("/ ")),
            .is_agent = std::ranges::any_of(kAgents, [&](std::string_view name) { return agent.starts_with(name); }),
            .person = request.get_header_value("x-openwebui-user-id"),
            .thread = first_header(request,
                                   {"x-claude-code-agent-id", "x-claude-code-session-id", "thread-id", "x-session-id"}),
            .purpose = purpose_of(request)};
}

}  // namespace reprise::api
