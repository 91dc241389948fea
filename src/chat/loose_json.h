#pragma once

#include <string>
#include <string_view>

#include "chat/pattern.h"

namespace reprise::chat {

// Turns one object or array into JSON while it streams. It reads JSON, which stays as it is, Python's literals and
// keyword arguments, and Gemma's bare keys and quote marker.
class LooseJson {
public:
    explicit LooseJson(std::string_view quote_marker = "") : marker_(quote_marker) {}

    // Moves what it can from `rest` to `out`. Returns whether the value has ended.
    bool read(std::string_view& rest, Flow flow, std::string& out);

private:
    bool read_quoted(std::string_view& rest, Flow flow, std::string& out);
    bool read_bare(char c, std::string& out);
    void end_word(bool is_key, std::string& out);

    std::string marker_;
    int depth_ = 0;
    char quote_ = 0;  // What ends the string that is being read.
    std::string word_;
};

// Appends bytes to a JSON string. They need not be whole characters.
void append_escaped(std::string_view bytes, std::string& out);

}  // namespace reprise::chat
