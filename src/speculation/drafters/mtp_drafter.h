#pragma once

#include "engine/mtp_head.h"
#include "speculation/drafter.h"

namespace reprise::speculation {

// The model's own MTP head. Its context keeps it in step.
class MtpDrafter : public Drafter {
public:
    explicit MtpDrafter(engine::MtpHead& head) : head_(head) {}

    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override {
        return head_.draft(proposals);
    }
    void drop_drafts() override { head_.drop_drafts(); }

private:
    engine::MtpHead& head_;
};

}  // namespace reprise::speculation
