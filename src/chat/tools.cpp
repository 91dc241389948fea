#include "chat/tools.h"

#include <algorithm>

#include "base/text.h"
#include "chat/loose_json.h"
#include "chat/schema.h"

namespace reprise::chat {

Types Tool::types_of(std::string_view parameter) const {
    const auto types = parameters.find(parameter);
    return types == parameters.end() ? Types() : types->second;
}

bool Tool::takes(const Json& arguments) const {
    for (const auto& [key, value] : arguments.items()) {
        const Types types = types_of(key);
        if (!parameters.empty() && !parameters.contains(key)) return false;
        if (!types.empty() && !types.contains(value.type_name())) return false;
    }
    return std::ranges::all_of(required, [&](const std::string& key) { return arguments.contains(key); });
}

Tools::Tools(const std::string& list) {
    for (const Json& entry : list.empty() ? Json() : parse_json(list)) {
        const Json& function = entry.at("function");
        const Json& root = member(function, "parameters");
        const Json& object = resolve(root, root);
        Tool& tool = tools_[function.at("name").get<std::string>()];
        for (const auto& [name, schema] : member(object, "properties").items())
            tool.parameters[name] = types_in(schema, root);
        for (const Json& name : member(object, "required")) {
            if (name.is_string()) tool.required.push_back(name);
        }
    }
}

const Tool* Tools::find(std::string_view name) const {
    const auto found = tools_.find(name);
    return found == tools_.end() ? nullptr : &found->second;
}

std::string typed_value(std::string_view text, const Types& types) {
    std::optional<Json> value = try_parse_json(text);
    if (!value && !types.empty()) {
        // Templates print values as Python does, and models learn that.
        const std::string listed = "[" + std::string(text) + "]";
        std::string_view rest = listed;
        CallArguments read;
        const bool is_whole = LooseJson().read(rest, Flow::complete, read) == Reading::done;
        const std::optional<Json> list = is_whole ? try_parse_json(read.json) : std::nullopt;
        if (list && list->size() == 1 && rest.empty()) value = list->front();
    }
    if (value && !value->is_string() && (types.empty() || types.contains(value->type_name()))) return to_text(*value);
    std::string quoted = "\"";
    append_escaped(text, quoted);
    return quoted + '"';
}

}  // namespace reprise::chat
