// Bounds on what a request may ask the grammar compiler to read.
#pragma once

#include "api/fields.h"

namespace reprise::api {

inline constexpr std::size_t kMaxTools = 4096;

// The object in `field`. Throws InvalidInput if it is too large for a JSON schema.
const Json& limited_schema(const Field& field);

}  // namespace reprise::api
