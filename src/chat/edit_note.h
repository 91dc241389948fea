// The words in which a model is told of edits that its prompt does not show yet.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::chat {

struct EditNote {
    std::string text;               // It is empty if there is nothing to tell.
    std::size_t changed_bytes = 0;  // Those that have gone count too, although they are told only in part.
};

// Tells which lines have changed, come or gone. Nothing if they are too many to compare quickly.
std::optional<EditNote> note_on_instructions(std::string_view was, std::string_view now);

struct ToolsNote : EditNote {
    bool withdraws = false;  // A tool has gone.
};

// The lists are as in Conversation.
ToolsNote note_on_tools(const std::string& was, const std::string& now);

// For each text that a client has put in the place of pruned results, their numbers, counted from one.
using Placeholders = std::map<std::string_view, std::vector<int>>;

std::string note_on_results(const Placeholders& placeholders);

}  // namespace reprise::chat
