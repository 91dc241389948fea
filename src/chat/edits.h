// Finds the edits by which a conversation differs from an earlier one, if they are all of a kind that can be deferred.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chat/conversation.h"

namespace reprise::chat {

enum class Edit : std::uint8_t { system_text, tools, tool_results, reasoning, order };

class EditKinds {
public:
    void insert(Edit edit) { bits_ |= 1U << static_cast<unsigned>(edit); }
    void insert(EditKinds others) { bits_ |= others.bits_; }
    bool empty() const { return bits_ == 0; }
    // As the API and the log have them.
    std::vector<std::string_view> names() const;

private:
    unsigned bits_ = 0;
};

// How a request's prompt differs from the exact one.
struct Deferral {
    EditKinds edits;
    bool withdraws_tools = false;  // The prompt describes tools that must not be called.
    int saved = 0;                 // The exact prompt would have cost this many tokens more.
};

struct Edits {
    Deferral deferral;
    std::string note;         // It tells the model all that the earlier conversation lacks or has wrong.
    std::size_t covered = 0;  // The earlier conversation stands for this many of the messages.
};

// Nothing if a user's words, a reply or a result differ in more than that, or if the changes are not few.
std::optional<Edits> find_edits(const Conversation& earlier, const Conversation& now);

}  // namespace reprise::chat
