#pragma once

#include "chat/conversation.h"

namespace reprise::chat {

// Claude Code opens its system text with "x-anthropic-billing-header: key=value; ...", which changes by session and
// means nothing to a model. Removes it from the start of every system message.
void drop_billing_header(Conversation& conversation);

}  // namespace reprise::chat
