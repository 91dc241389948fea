#include "grammar/calls.h"

#include <fmt/ranges.h>

#include <map>

#include "chat/schema.h"

namespace reprise::grammar {
namespace {

using chat::member;
using Syntax = chat::CallFormat::Syntax;

const Json& alternatives_of(const Json& schema) { return member(schema, schema.contains("anyOf") ? "anyOf" : "oneOf"); }

// The strings that a schema allows, if it lists them all.
std::vector<std::string> listed_strings(const Json& schema, const Json& root) {
    constexpr int kMaxSteps = 256;  // References can form cycles.
    std::vector<std::string> strings;
    std::vector<const Json*> open = {&schema};
    for (int step = 0; step < kMaxSteps && !open.empty(); ++step) {
        const Json& next = chat::resolve(*open.back(), root);
        open.pop_back();
        const Json& values = member(next, next.contains("const") ? "const" : "enum");
        for (const Json& value : values) {
            if (value.is_string()) strings.push_back(value);
        }
        const Json& branches = next.contains("allOf") ? next["allOf"] : alternatives_of(next);
        for (const Json& branch : branches) open.push_back(&branch);
        const chat::Types types = chat::types_in(next, root);
        if (values.empty() && branches.empty() && (types.empty() || types.contains("string"))) return {};
    }
    return strings;
}

// The arguments of one tool.
class Arguments {
public:
    Arguments(Lark& lark, const chat::CallFormat& format, const Json& root, const std::string& free_text)
        : lark_(lark), format_(format), root_(root), free_text_(free_text) {}

    std::string describe() {
        const Json& schema = chat::resolve(root_, root_);
        if (format_.syntax == Syntax::json) {
            Json object = root_;
            object.emplace("type", "object");
            return lark_.json(object, object);
        }
        if (format_.syntax == Syntax::tagged) return any_members(schema, "");
        if (format_.syntax == Syntax::python) return R"x( "(" )x" + any_members(schema, R"(", ")") + R"x( ")" )x";
        const std::string expression = R"( "{" )" + any_members(schema, R"(",")") + R"( "}" )";
        while (!undefined_.empty()) {
            const Json* next = undefined_.back();
            undefined_.pop_back();
            lark_.define(names_[next], gemma_value(*next));
        }
        return expression;
    }

private:
    std::string any_members(const Json& schema, const std::string& comma) {
        if (schema.contains("properties") || alternatives_of(schema).empty()) return members(schema, comma);
        std::vector<std::string> choices;
        for (const Json& branch : alternatives_of(schema))
            choices.push_back(members(chat::resolve(branch, root_), comma) + R"( "")");
        return Lark::one_of(choices);
    }

    // The required properties come in order, then the optional ones in any order.
    std::string members(const Json& schema, const std::string& comma) {
        std::vector<std::string> required;
        std::vector<std::string> optional;
        const Json& needed = member(schema, "required");
        for (const auto& [key, value] : member(schema, "properties").items()) {
            const bool is_required =
                std::ranges::any_of(needed, [name = Json(key)](const Json& it) { return it == name; });
            (is_required ? required : optional).push_back(lark_.rule(entry(key, chat::resolve(value, root_))));
        }
        std::string head = fmt::format("{}", fmt::join(required, " " + comma + " "));
        if (optional.empty()) return head;
        const std::string other = lark_.rule(Lark::one_of(optional));
        const std::size_t most = optional.size() - (required.empty() ? 1 : 0);
        const std::string tail = most == 0 ? "" : fmt::format("({} {}){{0,{}}}", comma, other, most);
        return required.empty() ? fmt::format("({} {})?", other, tail) : fmt::format("{} {}", head, tail);
    }

    std::string entry(const std::string& key, const Json& schema) {
        if (format_.syntax == Syntax::gemma) return to_text(key + ":") + " " + name_for(schema);
        if (format_.syntax == Syntax::python) return to_text(key + "=") + " " + lark_.json(schema, root_);
        const chat::Types types = chat::types_in(schema, root_);
        const bool is_text = types.empty() || types.contains("string");
        const std::string head =
            lark_.markup(format_.key_open.sample() + key + format_.key_closes[is_text ? 0 : 1].sample());
        return head + (is_text ? text_before(format_.value_close, schema)
                               : lark_.json(schema, root_) + lark_.markup(format_.value_close));
    }

    std::string text_before(const std::string& end, const Json& schema) const {
        std::vector<std::string> choices = listed_strings(schema, root_);
        for (std::string& choice : choices) choice = lark_.markup(choice.append(end));
        return choices.empty() ? free_text_ : Lark::one_of(choices);
    }

    // Schemas may refer to themselves, so each gets a name first and a rule later.
    std::string name_for(const Json& unresolved) {
        const Json* schema = &chat::resolve(unresolved, root_);
        const auto [entry, is_new] = names_.emplace(schema, lark_.new_name());
        if (is_new) undefined_.push_back(schema);
        return entry->second;
    }

    std::string gemma_value(const Json& schema) {
        std::vector<std::string> choices;
        for (const Json& branch : alternatives_of(schema)) choices.push_back(name_for(branch));
        if (!choices.empty()) return Lark::one_of(choices);
        chat::Types types = chat::types_in(schema, root_);
        if (types.empty()) types = {"string", "number", "boolean", "null", "array", "object"};
        for (const std::string& type : types) {
            if (type == "string") {
                choices.push_back(lark_.markup(format_.quote) + text_before(format_.quote, schema));
            } else if (type == "array") {
                choices.push_back(fmt::format(R"("[" ({0} ("," {0})*)? "]")", name_for(member(schema, "items"))));
            } else if (type == "object") {
                choices.push_back(R"("{" )" + gemma_members(schema) + R"( "}")");
            } else {
                choices.push_back(lark_.json(types.size() == 1 ? schema : Json{{"type", type}}, root_));
            }
        }
        return Lark::one_of(choices);
    }

    std::string gemma_members(const Json& schema) {
        if (schema.contains("properties")) return members(schema, R"(",")");
        return fmt::format(R"((/\w+:/ {0} ("," /\w+:/ {0})*)?)", name_for(member(schema, "additionalProperties")));
    }

    Lark& lark_;
    const chat::CallFormat& format_;
    const Json& root_;
    const std::string& free_text_;
    std::map<const Json*, std::string> names_;
    std::vector<const Json*> undefined_;
};

}  // namespace

std::string describe_calls(Lark& lark, const chat::CallFormat& format, const std::vector<Json>& functions,
                           bool parallel) {
    const std::string& text_end = format.syntax == Syntax::gemma ? format.quote : format.value_close;
    const std::string free_text = text_end.empty() ? "" : lark.until(text_end);
    std::vector<std::string> choices;
    choices.reserve(functions.size());
    for (const Json& function : functions) {
        choices.push_back(lark.markup(function.at("name").get<std::string>() + format.after_name.sample()) +
                          Arguments(lark, format, function.at("parameters"), free_text).describe());
    }
    const std::string call = lark.rule(Lark::one_of(choices));
    const std::string more =
        parallel && !format.next.empty() ? fmt::format("({} {})*", lark.markup(format.next.sample()), call) : "";
    return fmt::format("{} {} {} {}", lark.markup(format.open.sample()), call, more,
                       lark.markup(format.close.sample()));
}

}  // namespace reprise::grammar
