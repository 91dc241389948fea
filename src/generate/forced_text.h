#pragma once

#include <string>

#include "engine/sampling/constraint.h"

namespace reprise::generate {

// Returns the text that a constraint leaves no choice about next, or its start if that is long. It tries each of
// `letters`, the tokens of single characters, so it may overlook another choice: the text is only good for a draft.
std::string forced_by(engine::Constraint& constraint, TokenSpan letters, const engine::Vocabulary& vocabulary);

}  // namespace reprise::generate
