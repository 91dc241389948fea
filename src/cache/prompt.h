#pragma once

#include "base/media.h"
#include "base/scope.h"
#include "cache/marks.h"

namespace reprise::cache {

struct Prompt {
    Tokens tokens;
    Outline outline;
    Scope scope;
    Tiles tiles;
    bool is_cached = true;  // Otherwise neither its tokens nor its state outlive its request.

    Path path() const { return {scope, tokens}; }
};

}  // namespace reprise::cache
