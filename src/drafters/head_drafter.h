#pragma once

#include "engine/head.h"
#include "speculation/drafter.h"

namespace reprise::drafters {

// The model's own MTP head. Its context keeps it in step.
class HeadDrafter : public speculation::Drafter {
public:
    explicit HeadDrafter(engine::Head& head) : head_(head) {}

    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override {
        return head_.draft(proposals);
    }
    void drop_drafts() override { head_.drop_drafts(); }

private:
    engine::Head& head_;
};

}  // namespace reprise::drafters
