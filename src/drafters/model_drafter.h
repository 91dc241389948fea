#pragma once

#include <map>
#include <memory>

#include "scheduler/batching.h"
#include "speculation/drafter.h"

namespace reprise::drafters {

// A smaller model with the same tokens. It has a cache of its own, in RAM, and reads what that lacks of a prompt
// between the first steps of the reply.
class ModelDrafter : public speculation::Drafter {
public:
    // The context needs backups. Drafts keep to the first `vocabulary_size` tokens, which both models have.
    ModelDrafter(engine::Context& context, const scheduler::Settings& settings, int vocabulary_size);

    bool keep_up(int sequence, const cache::Prompt& so_far) override;
    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override;
    void drop_drafts() override;
    void release(int sequence) override;
    bool tidy() override { return sequences_->tidy(); }
    void start() override;

private:
    struct Follower {
        const cache::Prompt* so_far = nullptr;
        int sequence = 0;  // In this model's context.
        cache::Marks marks;
        bool has_read = false;  // The whole prompt.
        int proposals = 0;      // Since the last drop.
    };

    Follower* follow(int sequence, const cache::Prompt& so_far);
    TokenSpan unread(const Follower& follower) const;
    int cells_to_come() const;

    engine::Context& context_;
    scheduler::Settings settings_;
    int vocabulary_size_;
    cache::CostMeter meter_;
    scheduler::Batcher batcher_;
    std::unique_ptr<scheduler::Sequences> sequences_;
    std::map<int, Follower> followers_;
};

}  // namespace reprise::drafters
