// Where a delta net reads and writes its states. The graph copies them out of the recurrent cache before the node, and
// back after it. That takes longer than a token's arithmetic, so the kernel works in place if no node can tell.
#pragma once

#include <vector>

#include "graph.h"
#include "plan.h"

namespace reprise::kernels {

struct States {
    std::vector<const float*> before;  // By sequence.
    // Indexed by sequence, then by how many tokens follow the state. An entry may alias its own sequence's `before`,
    // but no other's. All are aligned for vectors.
    std::vector<std::vector<float*>> after;
};

// Also drops from the plan the copies that working in place makes needless.
States locate_states(Plan& plan, const NodeRef& delta_net);

}  // namespace reprise::kernels
