#pragma once

#include "api/routes.h"

namespace reprise::api {

chat::Conversation read_messages_conversation(const Call& call);
generate::ReplySettings read_messages_settings(const Call& call);

}  // namespace reprise::api
