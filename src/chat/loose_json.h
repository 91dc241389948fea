#pragma once

#include <set>
#include <string>
#include <string_view>

#include "chat/call_arguments.h"
#include "chat/reply_format.h"
#include "chat/tools.h"

namespace reprise::chat {

// Turns one object or array into JSON while it streams. It reads JSON, which stays as it is, Python's literals and
// keyword arguments, and Gemma's bare keys and quote marker. The result may be invalid, so the caller has to check it.
class LooseJson {
public:
    LooseJson() = default;
    // For the arguments of a call, whose markers and parameters show what the model has left out. Neither is owned.
    LooseJson(const CallFormat& format, const Tool& tool) : format_(&format), tool_(&tool), marker_(format.quote) {}

    // Moves what it can from `rest` to `out`.
    Reading read(std::string_view& rest, Flow flow, CallArguments& out);

private:
    // These return false if they have to wait for more text.
    bool read_marked(std::string_view& rest, Flow flow, CallArguments& out);
    bool read_quoted(std::string_view& rest, Flow flow, std::string& out);
    bool read_unquoted(std::string_view& rest, Flow flow, CallArguments& out);
    bool open_marked(std::string_view& rest, Flow flow, CallArguments& out);

    Fit is_closed(std::string_view text, Flow flow) const;
    Fit lacks_opening_quote(std::string_view text, Flow flow) const;
    Fit lacks_closing_quote(std::string_view text, Flow flow) const;
    Fit ends_call(std::string_view text, Flow flow) const;

    void read_bare(char c, CallArguments& out);
    void close_bracket(char c, CallArguments& out);
    void end_word(bool is_key, CallArguments& out);
    void begin_item(std::string& out);

    const CallFormat* format_ = nullptr;
    const Tool* tool_ = nullptr;
    std::string marker_;
    Reading reading_ = Reading::open;
    std::string brackets_;  // Those that are open.
    char quote_ = 0;        // What ends the string that is being read.
    bool awaits_value_ = false;
    std::string comma_;  // It waits, with the blanks after it, since JSON allows none before a bracket.
    std::string word_;
    std::set<std::string, std::less<>> keys_;  // The bare ones of the outermost object.
};

// Appends bytes to a JSON string. They need not be whole characters.
void append_escaped(std::string_view bytes, std::string& out);

}  // namespace reprise::chat
