#pragma once

#include "chat/conversation.h"

namespace reprise::chat {

// Whether the request asks for the summary that will take the place of its history.
bool asks_for_summary(const Conversation& conversation);

}  // namespace reprise::chat
