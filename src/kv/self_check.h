// Compares the logits after each way of reusing state with those of a cold run, on the engine and devices at hand.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/context.h"

namespace reprise::kv {

enum class Reuse : std::uint8_t {
    saved,   // State is copied out and restored.
    live,    // A sequence is rewound, or lends its KV.
    drafts,  // Rejected draft tokens are undone.
};

// Distances are between rows of logits, as a root mean square.
struct Comparison {
    Reuse reuse = Reuse::saved;
    double distance = 0;
    double allowed = 0;
    std::string error;  // What the engine threw, if it did.

    bool passed() const { return error.empty() && distance <= allowed; }
};

// Makes each comparison that applies to the context, after a prefix of up to `length` tokens. `text` is repeated to
// that length. It leaves the context empty, and throws if even a cold run fails.
std::vector<Comparison> compare_with_cold_runs(engine::Context& context, TokenSpan text, int length);

}  // namespace reprise::kv
