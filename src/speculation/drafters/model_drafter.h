#pragma once

#include <map>
#include <memory>

#include "kv/kv_manager.h"
#include "speculation/drafter.h"

namespace reprise::speculation {

// A smaller model with the same tokens. It has a cache of its own, in RAM, and prefills what that lacks of a prompt
// between the first steps of the reply.
class ModelDrafter : public Drafter {
public:
    // The context needs backups. Drafts keep to the first `vocabulary_size` tokens, which both models have.
    ModelDrafter(engine::Context& context, const kv::Settings& settings, int vocabulary_size);

    bool keep_up(int sequence, const cache::Prompt& so_far) override;
    std::vector<std::span<const float>> draft(std::span<const Proposal> proposals) override;
    void drop_drafts() override;
    void release(int sequence) override;
    bool do_idle_work() override { return kv_ && kv_->do_idle_work(); }
    void start() override;

private:
    struct Follower {
        const cache::Prompt* so_far = nullptr;
        kv::Lease lease;  // In this model's own context.
        cache::CheckpointHints hints;
        bool has_prefilled = false;
        int proposals = 0;  // Since the last drop.
    };

    Follower* follow(int sequence, const cache::Prompt& so_far);
    static TokenSpan pending(const Follower& follower);
    int cells_to_come() const;

    engine::Context& context_;
    kv::Settings settings_;
    int vocabulary_size_;
    cache::CostMeter meter_;
    std::unique_ptr<kv::KvManager> kv_;
    std::map<int, Follower> followers_;
};

}  // namespace reprise::speculation
