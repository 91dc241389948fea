#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json.h"

namespace reprise::chat {

// The JSON types that a parameter may have. Empty if its schema does not say.
using Types = std::set<std::string, std::less<>>;

// What a parser has to know of a tool: in tagged calls, only the schema tells 7 from "7".
struct Tool {
    std::map<std::string, Types, std::less<>> parameters;
    std::vector<std::string> required;

    Types types_of(std::string_view parameter) const;
    // Whether an object has the required keys, only known ones, and values of the right types.
    bool takes(const Json& arguments) const;
};

// The tools that a request allows.
class Tools {
public:
    // `list` is as in Conversation.
    explicit Tools(const std::string& list);

    // Null if there is none.
    const Tool* find(std::string_view name) const;

private:
    std::map<std::string, Tool, std::less<>> tools_;
};

// The JSON for a value that a model wrote without quotes: a string, unless it reads as one of `types`.
std::string typed_value(std::string_view text, const Types& types);

}  // namespace reprise::chat
