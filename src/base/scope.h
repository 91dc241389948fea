#pragma once

#include "base/digest.h"

namespace reprise {

// Whose a prompt is. State that was computed in one scope is never used, or noticed, in another.
// Empty for requests with neither an API key nor a salt.
using Scope = Digest;

}  // namespace reprise
