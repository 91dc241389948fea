#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise::grammar {

enum class ToolChoice : std::uint8_t { automatic, none, required };

// What a client asks of a reply's form. Texts are empty where it asks nothing.
struct Demands {
    std::string gbnf;
    std::string schema;
    ToolChoice tool_choice = ToolChoice::automatic;
    std::vector<std::string> chosen_tools;  // Those that may be called. Empty: all.
    bool strict_calls = false;              // A call that the model chooses to make has to fit too.
    bool parallel_calls = true;
};

}  // namespace reprise::grammar
