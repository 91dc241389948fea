#pragma once

#include <string>
#include <vector>

#include "chat/reply_format.h"

namespace reprise::chat {

// Returns the markup of a call to each tool with its required parameters, cut at the values. The copier drafts from it.
// `tools` is as in Conversation.
std::vector<std::string> call_phrases(const CallFormat& format, const std::string& tools);

}  // namespace reprise::chat
