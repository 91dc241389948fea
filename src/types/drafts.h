// What the engine and speculation tell each other.
#pragma once

#include "types/token.h"

namespace reprise {

// A token that may follow a sequence.
struct Proposal {
    int sequence = 0;
    Token token = 0;
};

// How a sequence can take back rejected drafts.
struct Undo {
    int free = 0;             // This many cost nothing.
    bool can_replay = false;  // More can be, by returning to the state before the call and computing the rest again.
};

}  // namespace reprise
