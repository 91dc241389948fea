// Reads requests of OpenAI's Responses API.
#pragma once

#include <map>

#include "api/routes.h"

namespace reprise::api {

// Templates know only a flat list of functions. This is what the client calls one of them.
struct ToolOrigin {
    std::string name;
    std::string space;
    bool is_custom = false;  // It takes one text, which the model writes as the argument `input`.
};
using ToolOrigins = std::map<std::string, ToolOrigin>;

struct ResponsesRequest {
    explicit ResponsesRequest(const Call& call);

    chat::Conversation conversation;
    ToolOrigins origins;
    Json input;  // Its own items, with references resolved.
};

models::ReplySettings read_responses_settings(const Call& call);

}  // namespace reprise::api
