#include "chat/tools.h"

#include "base/text.h"
#include "chat/loose_json.h"
#include "chat/schema.h"

namespace reprise::chat {

Tools::Tools(const std::string& list, bool bars_others) : bars_others_(bars_others) {
    for (const Json& tool : list.empty() ? Json() : parse_json(list)) {
        const Json& function = tool.at("function");
        const Json& root = member(function, "parameters");
        auto& parameters = types_[function.at("name").get<std::string>()];
        for (const auto& [name, schema] : member(resolve(root, root), "properties").items()) {
            parameters[name] = types_in(schema, root);
        }
    }
}

Types Tools::types_of(std::string_view tool, std::string_view parameter) const {
    const auto parameters = types_.find(tool);
    if (parameters == types_.end()) return {};
    const auto types = parameters->second.find(parameter);
    return types == parameters->second.end() ? Types() : types->second;
}

std::string typed_value(std::string_view text, const Types& types) {
    std::optional<Json> value = try_parse_json(text);
    if (!value && !types.empty()) {
        // Templates print values as Python does, and models learn that.
        const std::string listed = "[" + std::string(text) + "]";
        std::string_view rest = listed;
        std::string json;
        LooseJson().read(rest, Flow::complete, json);
        const std::optional<Json> list = try_parse_json(json);
        if (list && list->size() == 1 && rest.empty()) value = list->front();
    }
    if (value && !value->is_string() && (types.empty() || types.contains(value->type_name()))) return to_text(*value);
    std::string quoted = "\"";
    append_escaped(text, quoted);
    return quoted + '"';
}

}  // namespace reprise::chat
