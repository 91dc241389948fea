// Questions about a tool's JSON schema, which may be of any shape.
#pragma once

#include "chat/json.h"
#include "chat/tools.h"

namespace reprise::chat {

// A member of an object. Null if there is none, or no object.
const Json& member(const Json& json, std::string_view name);

// Follows `$ref` within `root`. Null if that leads nowhere.
const Json& resolve(const Json& schema, const Json& root);

Types types_in(const Json& schema, const Json& root);

}  // namespace reprise::chat
