#include "api/answer_form.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "api/schema_limits.h"

namespace reprise::api {
namespace {

struct AskedSchema {
    Field field;
    Json schema;
};

Json any_object() { return {{"type", "object"}}; }

// Whether a schema only asks for JSON. Any other schema is more specific, and takes precedence.
bool is_open(const Json& schema) { return schema.empty() || schema == any_object(); }

[[noreturn]] void reject_beside(const Field& field, const Field& other) {
    field.reject("and " + other.describe("ask for different forms of the answer; send only one of them"));
}

// OpenAI wraps a schema in an object with a name. Some clients put the schema itself in that place.
std::optional<Field> unwrapped(const Field& wrapper) {
    if (auto schema = wrapper.find("schema")) return schema;
    for (const auto& [key, value] : wrapper.object().items()) {
        if (key != "name" && key != "description" && key != "strict" && key != "schema") return wrapper;
    }
    return std::nullopt;
}

void add_format(const Field& format, std::vector<AskedSchema>& asked) {
    const std::string type = format.text_or_empty("type");
    const bool is_json = type == "json_object" || type == "json_schema";
    if (!is_json && !type.empty() && type != "text")
        format.at("type").reject("must be text, json_object or json_schema");
    if (is_json) asked.push_back({format, any_object()});
    const auto wrapper = format.find("json_schema");
    for (const auto& schema : {format.find("schema"), wrapper ? unwrapped(*wrapper) : std::nullopt}) {
        if (!schema) continue;
        if (type == "text") schema->reject("needs the type json_schema, not text");
        asked.push_back({*schema, limited_schema(*schema)});
    }
}

std::vector<AskedSchema> schemas_in(const Field& body) {
    std::vector<AskedSchema> asked;
    if (const auto field = body.find("json_schema")) asked.push_back({*field, limited_schema(*field)});
    for (const char* name : {"response_format", "output_format"}) {
        if (const auto format = body.find(name)) add_format(*format, asked);
    }
    for (const char* name : {"text", "output_config"}) {
        const auto outer = body.find(name);
        if (!outer || !outer->json().is_object()) continue;
        if (const auto format = outer->find("format")) add_format(*format, asked);
    }
    return asked;
}

}  // namespace

grammar::Demands read_answer_form(const Field& body) {
    grammar::Demands demands{.gbnf = body.text_or_empty("grammar")};
    if (!demands.gbnf.empty() && body.flag("grammar_lazy", false)) body.at("grammar_lazy").reject("is not supported");
    const std::vector<AskedSchema> asked = schemas_in(body);
    if (asked.empty()) return demands;
    if (!demands.gbnf.empty()) reject_beside(body.at("grammar"), asked.front().field);

    const auto closed = std::ranges::find_if_not(asked, is_open, &AskedSchema::schema);
    const AskedSchema& chosen = closed == asked.end() ? asked.back() : *closed;
    for (const AskedSchema& other : asked) {
        if (!is_open(other.schema) && canonical_text(other.schema) != canonical_text(chosen.schema))
            reject_beside(other.field, chosen.field);
    }
    demands.schema = to_text(chosen.schema);
    return demands;
}

}  // namespace reprise::api
