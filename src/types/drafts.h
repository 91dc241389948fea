// What the engine and speculation tell each other.
#pragma once

#include "types/token.h"

namespace reprise {

// A token that may follow a sequence.
struct Proposal {
    int sequence = 0;
    Token token = 0;
};

// How a sequence can roll back rejected draft tokens.
struct Undo {
    int free = 0;             // This many tokens roll back at no cost.
    bool can_replay = false;  // More can, by restoring the state from before the batch and decoding the rest again.
};

}  // namespace reprise
