#include "chat/call_phrases.h"

#include "chat/schema.h"

namespace reprise::chat {
namespace {

// Each request tokenizes them anew.
constexpr std::size_t kMostPhrases = 256;

// The markup before and after a parameter's value.
struct Wrapping {
    std::string before;
    std::string after;
};

Wrapping wrapping_of(const CallFormat& format, const std::string& key, bool is_text) {
    using enum CallFormat::Syntax;
    if (format.syntax == tagged)
        return {format.key_open.sample() + key + format.key_closes[is_text ? 0 : 1].sample(), format.value_close};
    std::string quote;
    if (is_text) quote = format.syntax == json ? "\"" : format.quote;
    if (format.syntax == json) return {to_text(key) + ": " + quote, quote};
    return {key + (format.syntax == gemma ? ":" : "=") + quote, quote};
}

void add_phrases(const CallFormat& format, const Json& function, std::vector<std::string>& phrases) {
    using enum CallFormat::Syntax;
    const bool is_tagged = format.syntax == tagged;
    const std::string brackets = format.syntax == python ? "()" : "{}";
    const Json& root = member(function, "parameters");
    const Json& schema = resolve(root, root);
    std::string phrase = format.open.sample() + function.value("name", "") + format.after_name.sample();
    if (!is_tagged) phrase += brackets.front();
    const char* comma = "";
    for (const Json& key : member(schema, "required")) {
        if (!key.is_string() || phrases.size() >= kMostPhrases) continue;
        const auto types = types_in(member(member(schema, "properties"), key.get<std::string>()), root);
        const Wrapping wrapping = wrapping_of(format, key, types.empty() || types.contains("string"));
        phrases.push_back(phrase + comma + wrapping.before);
        phrase = wrapping.after;
        if (!is_tagged) comma = format.syntax == gemma ? "," : ", ";
    }
    if (!is_tagged) phrase += brackets.back();
    phrases.push_back(phrase + format.close.sample());
}

}  // namespace

std::vector<std::string> call_phrases(const CallFormat& format, const std::string& tools) {
    std::vector<std::string> phrases;
    for (const Json& tool : parse_json(tools)) {
        if (phrases.size() < kMostPhrases) add_phrases(format, tool.at("function"), phrases);
    }
    return phrases;
}

}  // namespace reprise::chat
