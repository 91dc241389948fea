#pragma once

#include "base/token.h"
#include "cache/marks.h"

namespace reprise::prompt {

struct Prompt {
    Tokens tokens;
    cache::Outline outline;
};

}  // namespace reprise::prompt
