#pragma once

#include "cache/checkpoint_hints.h"
#include "types/media.h"
#include "types/scope.h"

namespace reprise::cache {

struct Prompt {
    Tokens tokens;
    PromptStructure structure;
    Scope scope;
    Tiles tiles;
    bool is_cached = true;  // Otherwise neither its tokens nor its state outlive its request.

    Path path() const { return {scope, tokens}; }
};

}  // namespace reprise::cache
