// Where a delta net reads and writes its states. The graph copies them out of the cache before it, and back after.
// Those copies take longer than a token's arithmetic, so it works on the cache itself wherever nothing could tell.
#pragma once

#include <vector>

#include "graph.h"
#include "plan.h"

namespace reprise::kernels {

struct States {
    std::vector<const float*> before;  // By sequence.
    // By sequence, then by the number of later tokens. One may be its own sequence's state before, but no other's.
    // They are aligned for vectors.
    std::vector<std::vector<float*>> after;
};

// Drops from the plan the copies that the result makes needless.
States locate_states(Plan& plan, const NodeRef& delta_net);

}  // namespace reprise::kernels
