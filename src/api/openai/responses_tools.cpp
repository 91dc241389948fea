#include "api/openai/responses_tools.h"

namespace reprise::api {
namespace {

using ToolKind = ToolOrigin::Kind;

std::string prefix_of(const std::string& space) {
    return space.empty() || space.ends_with("__") ? space : space + "__";
}

// Nothing for a hosted tool, such as web search, which nothing here could run.
std::optional<ToolKind> kind_of(const Field& tool) {
    const Field type = tool.at("type");
    if (type.text() == "function") return ToolKind::function;
    if (type.text() == "custom") return ToolKind::custom;
    if (type.text() == kToolSearch) {
        return tool.text_or_empty("execution") == "client" ? std::optional(ToolKind::search) : std::nullopt;
    }
    if (tool.find("name") && tool.find("parameters")) type.reject("must be 'function' for a tool with parameters");
    return std::nullopt;
}

Json parameters_of(const Field& tool, ToolKind kind) {
    if (kind != ToolKind::custom) return read_schema(tool, "parameters");
    const auto format = tool.find("format");
    const std::string grammar = format ? format->text_or_empty("definition") : "";
    const Json input = {{"type", "string"},
                        {"description", grammar.empty() ? "Free text." : "Text in this grammar:\n" + grammar}};
    return {{"type", "object"}, {"properties", {{"input", input}}}, {"required", {"input"}}};
}

}  // namespace

std::string flat_name(const Field& reference) {
    return prefix_of(reference.text_or_empty("namespace")) + reference.at("name").text();
}

void ResponsesTools::add_listed(const Field& tools) { add_each(tools, listed_); }

std::string ResponsesTools::add_late(const Field& tools) {
    ToolList late;
    add_each(tools, late);
    return late.text();
}

void ResponsesTools::add_each(const Field& tools, ToolList& list) {
    for (const Field& tool : tools.items()) {
        add(tool, "", list);
        if (tool.at("type").text() != "namespace") continue;
        for (const Field& inner : tool.at("tools").items()) add(inner, tool.at("name").text(), list);
    }
}

void ResponsesTools::add(const Field& tool, const std::string& space, ToolList& list) {
    const std::optional<ToolKind> kind = kind_of(tool);
    if (!kind) return;
    const std::string name = kind == ToolKind::search ? kToolSearch : read_tool_name(tool);
    const std::string flat = prefix_of(space) + name;
    const auto [known, is_new] = origins_.emplace(flat, ToolOrigin{.name = name, .space = space, .kind = *kind});
    if (known->second.space != space) tool.reject("has the same full name as another tool: '" + flat + "'");
    const std::string description = tool.text_or_empty("description");
    const Json parameters = parameters_of(tool, *kind);
    list.add(flat, description, parameters);
    if (is_new) all_.add(flat, description, parameters);
}

}  // namespace reprise::api
