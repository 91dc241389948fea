// engine::Context without libllama: fake_engine.cpp is linked in place of src/engine.
#pragma once

#include <span>

#include "clock.h"
#include "contents.h"
#include "engine/context.h"
#include "hardware.h"

// The engine's headers leave this type open. Fill in Model::handle() before making a context.
struct llama_model {
    reprise::simulation::Profile profile;
    reprise::simulation::Clock* clock = nullptr;
    reprise::simulation::Contents* contents = nullptr;
};

namespace reprise::simulation {

// The fake's logits spell out which tokens the sequence's state came from.
inline Fingerprint fingerprint_in(std::span<const float> logits) {
    Fingerprint all = 0;
    for (const float part : logits) all = (all << 16U) | static_cast<Fingerprint>(part);
    return all;
}

}  // namespace reprise::simulation
