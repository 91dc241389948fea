#pragma once

#include "engine/context.h"
#include "speculation/drafter.h"

namespace reprise::speculation {

// A model's draft head: an MTP head, Gemma's assistant, DFlash or DSpark. The model's context keeps it in step.
class HeadDrafter : public Drafter {
public:
    // The context must have a head. It builds a new one whenever its size changes.
    explicit HeadDrafter(engine::Context& context) : context_(context) {}

    bool keep_up(int sequence, const cache::Prompt& /*so_far*/) override { return head().can_draft(sequence); }
    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override {
        return head().draft(proposals);
    }
    void drop_drafts() override { head().drop_drafts(); }

private:
    engine::DraftHead& head() { return *context_.head(); }

    engine::Context& context_;
};

}  // namespace reprise::speculation
