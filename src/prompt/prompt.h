#pragma once

#include "base/scope.h"
#include "base/token.h"
#include "cache/marks.h"

namespace reprise::prompt {

struct Prompt {
    Tokens tokens;
    cache::Outline outline;
    Scope scope;

    Path path() const { return {scope, tokens}; }
};

}  // namespace reprise::prompt
