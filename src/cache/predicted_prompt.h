#pragma once

#include <functional>

#include "cache/prompt.h"

namespace reprise::cache {

// How a conversation's next prompt is expected to begin, so that it can be prefilled while the server is idle.
struct PredictedPrompt {
    Prompt prompt;          // Its last token only stands for what follows, and is not prefilled.
    int fork = 0;           // Where it diverges from the last prompt. A request that gets this far is the next turn.
    int min_work = 1;       // With fewer new tokens than this, it is not worth a start.
    bool doubtful = false;  // A doubtful prediction may not even cost its own conversation's state.
    // For the exact prompt of a conversation that defers edits, this names the conversation. Only its next prediction
    // outdates this one, since its requests take another path. One without tokens does only that.
    Digest deferring;
    // A prediction with this callback is an offer: the next prompt will begin so only after the call, which comes once
    // all is prefilled. Offers wait for the other predictions. The engine thread makes the call, so it must not block.
    std::function<void()> on_ready;
};

}  // namespace reprise::cache
