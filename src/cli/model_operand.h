// The MODEL of `reprise MODEL`.
#pragma once

#include "cli/config.h"

namespace reprise::cli {

// Takes the word for a file, a name of `reprise models`, a link or a repository, in this order. Call it after the
// options, whose alias and projector it keeps. Throws InvalidInput, with a guess at what was meant.
void take_model_operand(const std::string& word, Config& config);

}  // namespace reprise::cli
