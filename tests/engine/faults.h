// Deliberate faults in the engine's functions. Each lasts as long as its object.
#pragma once

#include "engine/model.h"

namespace reprise::testing {

// Checkpoints are one token late, and still claim their old position: only the logits can tell. A recurrent state has
// read one token too many, and a window lacks its first row.
class LateCheckpoints {
public:
    LateCheckpoints(const engine::Model& model, const engine::ContextSettings& settings);
    LateCheckpoints(const LateCheckpoints&) = delete;
    LateCheckpoints& operator=(const LateCheckpoints&) = delete;
    ~LateCheckpoints();
};

// A copy of a range between sequences fails an assertion, as in memory that cannot be cut.
class NoRangedCopies {
public:
    NoRangedCopies();
    NoRangedCopies(const NoRangedCopies&) = delete;
    NoRangedCopies& operator=(const NoRangedCopies&) = delete;
    ~NoRangedCopies();
};

enum class Operation : std::uint8_t { compute, save, load };

// Every `period`-th such operation does its work and then reports a failure.
class Failures {
public:
    Failures(Operation operation, int period);
    Failures(const Failures&) = delete;
    Failures& operator=(const Failures&) = delete;
    ~Failures();
};

// All the state that libllama has serialized in this process.
std::size_t bytes_sent_to_host();

}  // namespace reprise::testing
