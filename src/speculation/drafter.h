#pragma once

#include <span>
#include <vector>

#include "cache/prompt.h"
#include "types/drafts.h"

namespace reprise::speculation {

// A model that guesses how replies go on. Sequences are those of the model that it drafts for.
class Drafter {
public:
    virtual ~Drafter() = default;

    // Called before all else, and again after a failure.
    virtual void start() {}
    // Called before each step of a reply, whose last token is not computed yet. Returns whether it could draft now.
    virtual bool keep_up(int /*sequence*/, const cache::Prompt& /*so_far*/) { return true; }
    // The logits after each proposal. A sequence's first is that last token, and later ones follow each other.
    virtual std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) = 0;
    virtual void drop_drafts() = 0;

    // The reply has ended or is swapped out. Until then the prompt given to keep_up() stays valid.
    virtual void release(int /*sequence*/) {}
    // Does a little of the work that was put off for idle time. Returns whether there was any.
    virtual bool do_idle_work() { return false; }
};

}  // namespace reprise::speculation
