#pragma once

#include "engine/model.h"

namespace reprise::testing {

// A deliberate fault. While one exists, each recurrent checkpoint that the engine loads has read one token too many,
// and still claims its old position: only the logits can tell.
class LateCheckpoints {
public:
    LateCheckpoints(const engine::Model& model, const engine::ContextSettings& settings);
    LateCheckpoints(const LateCheckpoints&) = delete;
    LateCheckpoints& operator=(const LateCheckpoints&) = delete;
    ~LateCheckpoints();
};

}  // namespace reprise::testing
