// Keeps text that spells a special token from becoming that token.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/markers.h"
#include "chat/conversation.h"

namespace reprise::chat {

// Inserts a placeholder, the wedge, into each special token's spelling in a conversation's texts. After rendering, the
// wedges tell user text from the template's own markers, and the tokenizer splits there. Thread-safe.
class SpecialTokenEscaper {
public:
    // A reply may hold markers that other messages may not, such as those of its reasoning.
    SpecialTokenEscaper(Markers in_messages, Markers in_replies);

    // Leaves the opening system messages alone, and a reply that is to be continued: they steer the model on purpose.
    void protect(Conversation& conversation) const;
    // Removes the wedges, and returns where they were.
    std::vector<std::size_t> lift(std::string& rendered) const;

    const Markers& markers() const { return in_messages_; }

private:
    // Returns whether it found any.
    bool protect_text(std::string& text, const Markers& markers) const;
    void protect_json(std::string& text, const Markers& markers) const;

    Markers in_messages_;
    Markers in_replies_;
    std::string wedge_;
};

}  // namespace reprise::chat
