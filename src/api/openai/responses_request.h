#pragma once

#include "api/openai/responses_tools.h"

namespace reprise::api {

struct ResponsesRequest {
    explicit ResponsesRequest(const Call& call);

    chat::Conversation conversation;
    ToolOrigins origins;
    Json input;  // Its own items, with references resolved.
};

generate::ReplySettings read_responses_settings(const Call& call);

}  // namespace reprise::api
