// What the cache folder holds for a model at its load, and why state from an earlier run may be of no use.
#pragma once

#include <string>

#include "engine/identity.h"
#include "store/layout.h"

namespace reprise::serving {

struct StoredState {
    static StoredState in(const store::Layout& layout, const engine::Identity& identity);

    std::size_t usable_bytes = 0;
    // These are for the last run of the same model file, if that had another identity.
    std::size_t other_bytes = 0;
    std::string difference;  // It is one or more sentences, and names no path.
};

}  // namespace reprise::serving
