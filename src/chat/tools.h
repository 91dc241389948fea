#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace reprise::chat {

// The JSON types that a parameter may have. Empty if its schema does not say.
using Types = std::set<std::string, std::less<>>;

// What a parser has to know of a request's tools: in tagged calls, only the schema tells 7 from "7".
class Tools {
public:
    // `list` is as in Conversation. With `bars_others`, a call to another tool is text.
    explicit Tools(const std::string& list, bool bars_others = false);

    bool has(std::string_view tool) const { return types_.contains(tool); }
    bool bars(std::string_view tool) const { return bars_others_ && !has(tool); }
    Types types_of(std::string_view tool, std::string_view parameter) const;

private:
    std::map<std::string, std::map<std::string, Types, std::less<>>, std::less<>> types_;
    bool bars_others_;
};

// The JSON for a value that a model wrote without quotes: a string, unless it reads as one of `types`.
std::string typed_value(std::string_view text, const Types& types);

}  // namespace reprise::chat
