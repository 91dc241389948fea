#pragma once

#include "chat/reply_format.h"

namespace reprise::chat {

// Reads the markers of tool calls from what the template prints. `reasoning` has the other markers.
std::optional<CallFormat> probe_calls(const Template& chat_template, const ReplyFormat& reasoning);

}  // namespace reprise::chat
