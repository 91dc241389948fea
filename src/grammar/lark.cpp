#include "grammar/lark.h"

#include <fmt/ranges.h>

#include <array>
#include <map>

#include "base/errors.h"
#include "base/text.h"
#include "chat/schema.h"

namespace reprise::grammar {
namespace {

using chat::member;

constexpr std::size_t kLongestGrammar = std::size_t{4} << 20U;
// llguidance follows references by recursion, and overflows a stack of 8 MiB after about 1,900 levels.
constexpr int kDeepestExpansion = 1200;
constexpr std::string_view kReference = R"("$ref":"#)";

std::string with_references_into(std::string_view place, std::string_view json) {
    std::string moved;
    while (contains(json, kReference))
        moved.append(take(json, json.find(kReference) + kReference.size())).append(place);
    return moved.append(json);
}

bool names_all_it_needs(const Json& schema) {
    const Json& properties = member(schema, "properties");
    const auto is_listed = [&](const Json& key) {
        return key.is_string() && properties.contains(key.get<std::string>());
    };
    return properties.is_object() && std::ranges::all_of(member(schema, "required"), is_listed);
}

bool looks_around(const Json& pattern) {
    const std::string text = pattern.is_string() ? pattern.get<std::string>() : "";
    return std::ranges::any_of(std::array{"(?=", "(?!", "(?<=", "(?<!", "\\b"},
                               [&](const char* sign) { return contains(text, sign); });
}

// As in llama-server, an object that lists its properties has no others unless it says so. That is left out where
// schemas are joined, since it would make them contradict each other. Patterns that llguidance would refuse go.
void adapt(Json& root) {
    const bool joins = contains(to_text(root), "\"allOf\"");
    for (std::vector<std::pair<Json*, bool>> open = {{&root, joins}}; !open.empty();) {
        Json& schema = *open.back().first;
        const bool branches = schema.contains("anyOf") || schema.contains("oneOf") || schema.contains("$ref");
        const bool is_joined = open.back().second || (branches && schema.contains("properties"));
        open.pop_back();
        if (!schema.is_object()) continue;
        if (looks_around(member(schema, "pattern"))) schema.erase("pattern");
        if (!is_joined && names_all_it_needs(schema)) schema.emplace("additionalProperties", false);
        for (const char* keyword : {"properties", "$defs", "definitions", "prefixItems", "anyOf", "oneOf", "allOf"}) {
            if (!schema.contains(keyword)) continue;
            for (Json& part : schema[keyword]) open.emplace_back(&part, is_joined);
        }
        if (schema.contains("items")) open.emplace_back(&schema["items"], is_joined);
    }
}

// An upper bound on the depth of $ref expansion, along paths that enter no target twice.
int expansion_depth(const Json& root) {
    std::map<std::string, int> deepest_use;
    int all_uses = 0;
    bool has_bases = false;  // Equal references may then have different targets.
    for (std::vector<std::pair<const Json*, int>> open = {{&root, 0}}; !open.empty();) {
        const auto [value, depth] = open.back();
        open.pop_back();
        if (!value->is_structured()) continue;
        for (const Json& part : *value) open.emplace_back(&part, depth + 1);
        if (depth > 0 && (member(*value, "$id").is_string() || member(*value, "id").is_string())) has_bases = true;
        const Json& reference = member(*value, "$ref");
        if (!reference.is_string()) continue;
        int& deepest = deepest_use[reference.get<std::string>()];
        deepest = std::max(deepest, depth);
        all_uses += depth;
    }
    int sum = 0;
    for (const auto& [reference, depth] : deepest_use) sum += depth;
    return has_bases ? all_uses : sum;
}

}  // namespace

std::vector<std::string> Lark::parts_of(std::string_view text) const {
    const engine::Vocabulary& vocabulary = guidance_.vocabulary();
    std::vector<std::string> parts;
    const auto add_text = [&](std::string_view plain) {
        if (!plain.empty()) parts.push_back(to_text(plain));
    };
    for (const Token token : vocabulary.tokenize(text, {})) {
        if (!guidance_.is_special(token)) continue;
        const std::string piece = vocabulary.piece(token);
        add_text(take(text, text.find(piece)));
        if (vocabulary.ends_reply(token)) return parts;
        parts.push_back(fmt::format("<[{}]>", token));
        take(text, piece.size());
    }
    add_text(text);
    return parts;
}

std::string Lark::markup(std::string_view text) const { return fmt::format(" {} ", fmt::join(parts_of(text), " ")); }

std::string Lark::until(std::string_view end) {
    const std::vector<std::string> parts = parts_of(end);
    const bool begins_with_text = !parts.empty() && parts.front().starts_with('"');
    const std::string terminal =
        define("TEXT_" + std::to_string(++names_), "/(?s:.*)/ " + (begins_with_text ? parts.front() : ""));
    const std::span<const std::string> rest = std::span(parts).subspan(begins_with_text ? 1 : 0);
    if (!rest.empty()) return rule(fmt::format("{} {}", terminal, fmt::join(rest, " ")));
    // With no special token to end it, the text has to stop at the first chance.
    const std::string name = new_name();
    define(name + "[lazy]", terminal);
    return name;
}

std::string Lark::json(const Json& schema, const Json& root) {
    Json whole = schema.is_object() ? schema : Json::object();
    if (&schema != &root && contains(to_text(whole), kReference)) {
        whole["$defs"] = {{"root", root}};
        whole["$defs"]["root"].erase("$id");
        whole = Json::parse(with_references_into("/$defs/root", to_text(whole)));
    }
    if (expansion_depth(whole) > kDeepestExpansion)
        throw InvalidInput(fmt::format("its $ref could lead more than {} levels deep", kDeepestExpansion));
    adapt(whole);
    // Blanks are bounded, or a model could write them for ever.
    whole["x-guidance"] = {{"lenient", true}, {"whitespace_pattern", R"( |\n{1,2}[ \t]{0,20})"}};
    return rule("%json " + to_text(whole));
}

std::string Lark::one_of(const std::vector<std::string>& choices) {
    return fmt::format(" ({}) ", fmt::join(choices, " | "));
}

std::string Lark::define(const std::string& name, const std::string& expression) {
    text_ += fmt::format("{}: {}\n", name, expression);
    if (text_.size() > kLongestGrammar) throw InvalidInput("it makes a grammar of more than 4 MiB");
    return name;
}

}  // namespace reprise::grammar
