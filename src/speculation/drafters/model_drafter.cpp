#include "speculation/drafters/model_drafter.h"

#include <ranges>

#include "kv/calibration.h"
#include "kv/chunk_size.h"
#include "speculation/settings.h"

namespace reprise::speculation {
namespace {

constexpr int kMaxPending = 64;

}  // namespace

ModelDrafter::ModelDrafter(engine::Context& context, const kv::Settings& settings, int vocabulary_size)
    : context_(context), settings_(settings), vocabulary_size_(vocabulary_size), meter_(settings.pinned_costs) {}

void ModelDrafter::start() {
    followers_.clear();
    if (kv_) {
        kv_->reset_after_failure();
        return;
    }
    kv::calibrate(context_, meter_, settings_.warms_up);
    kv_ = std::make_unique<kv::KvManager>(context_, meter_, settings_);
}

TokenSpan ModelDrafter::pending(const Follower& follower) {
    return TokenSpan(follower.so_far->tokens).subspan(follower.lease->length());
}

// This counts the longest drafts that may follow.
int ModelDrafter::cells_to_come() const {
    int cells = 0;
    for (const Follower& follower : std::views::values(followers_)) cells += count(pending(follower)) + kLongestDraft;
    return cells;
}

// Returns null if there is no room.
ModelDrafter::Follower* ModelDrafter::follow(int sequence, const cache::Prompt& so_far) {
    if (const auto known = followers_.find(sequence); known != followers_.end()) return &known->second;
    const Path path = so_far.path();
    const kv::CacheLookup lookup = so_far.is_cached ? kv_->look_up(path) : kv::CacheLookup();
    // The prompt proper ends before the reply's first token.
    cache::CheckpointHints hints =
        cache::checkpoint_hints(so_far.structure, count(path.tokens) - 1, lookup.match.known, lookup.match.resume);
    kv::Lease lease = kv_->acquire({.prompt = path,
                                    .lookup = lookup,
                                    .hints = hints,
                                    .in_conversation = so_far.structure.has_history(),
                                    .is_cached = so_far.is_cached,
                                    .reserved_cells = cells_to_come()});
    if (!lease) return nullptr;
    return &(followers_[sequence] = {.so_far = &so_far, .lease = std::move(lease), .hints = std::move(hints)});
}

bool ModelDrafter::keep_up(int sequence, const cache::Prompt& so_far) {
    if (!so_far.tiles.empty()) return false;  // They are encoded for the other model.
    Follower* follower = follow(sequence, so_far);
    if (follower == nullptr || !kv_->make_room(cells_to_come())) return false;
    if (std::ranges::max(pending(*follower)) >= vocabulary_size_) return false;
    // Once the prompt is prefilled, a few tokens can wait, and go along with the next draft.
    const int can_wait =
        follower->has_prefilled ? std::min(kMaxPending, context_.micro_batch_size() / context_.sequences()) : 1;
    if (count(pending(*follower)) > can_wait) {
        follower->lease->prefill(so_far, follower->hints, kv::max_chunk_size(context_, meter_.costs(), 1));
    }
    const bool is_ready = count(pending(*follower)) <= can_wait;
    follower->has_prefilled = follower->has_prefilled || is_ready;
    return is_ready;
}

std::vector<std::span<const float>> ModelDrafter::draft(std::span<const Proposal> proposals) {
    std::vector<engine::Feed> feeds;
    for (const Proposal& proposal : proposals) {
        Follower& follower = followers_.at(proposal.sequence);
        const bool is_guess = follower.proposals++ > 0;
        if (follower.proposals == 2) context_.begin_trial(follower.lease->id());
        feeds.push_back({.sequence = follower.lease->id(),
                         .tokens = is_guess ? TokenSpan(&proposal.token, 1) : pending(follower),
                         .wants_logits = true});
    }
    context_.decode(feeds);

    std::vector<std::span<const float>> logits;
    for (int i = 0; i < count(feeds); ++i) {
        if (followers_.at(proposals[i].sequence).proposals == 1)
            followers_.at(proposals[i].sequence).lease->advance(feeds[i].tokens);
        logits.push_back(context_.logits(i).first(vocabulary_size_));
    }
    return logits;
}

void ModelDrafter::drop_drafts() {
    for (Follower& follower : std::views::values(followers_)) {
        context_.undo_trial(follower.lease->id());
        follower.proposals = 0;
    }
}

void ModelDrafter::release(int sequence) { followers_.erase(sequence); }

}  // namespace reprise::speculation
