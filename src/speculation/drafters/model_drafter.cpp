#include "speculation/drafters/model_drafter.h"

#include <ranges>

#include "kv/calibration.h"
#include "speculation/settings.h"

namespace reprise::speculation {
namespace {

constexpr int kMaxUnread = 64;

}  // namespace

ModelDrafter::ModelDrafter(engine::Context& context, const kv::Settings& settings, int vocabulary_size)
    : context_(context), settings_(settings), vocabulary_size_(vocabulary_size), meter_(settings.pinned_costs) {}

void ModelDrafter::start() {
    followers_.clear();
    if (sequences_) {
        sequences_->recover();
        return;
    }
    kv::calibrate(context_, meter_, settings_.warms_up);
    sequences_ = std::make_unique<kv::KvManager>(context_, meter_, settings_);
}

TokenSpan ModelDrafter::unread(const Follower& follower) const {
    return TokenSpan(follower.so_far->tokens).subspan(context_.length(follower.sequence));
}

// With the longest drafts that may follow.
int ModelDrafter::cells_to_come() const {
    int cells = 0;
    for (const Follower& follower : std::views::values(followers_)) cells += count(unread(follower)) + kLongestDraft;
    return cells;
}

// Null if there is no room.
ModelDrafter::Follower* ModelDrafter::follow(int sequence, const cache::Prompt& so_far) {
    if (const auto known = followers_.find(sequence); known != followers_.end()) return &known->second;
    const Path path = so_far.path();
    const kv::CacheLookup lookup = so_far.is_cached ? sequences_->look_up(path) : kv::CacheLookup();
    // The prompt proper ends before the reply's first token.
    cache::CheckpointHints hints =
        cache::checkpoint_hints(so_far.structure, count(path.tokens) - 1, lookup.match.known, lookup.match.resume);
    const std::optional<int> own = sequences_->open({.prompt = path,
                                                     .lookup = lookup,
                                                     .hints = &hints,
                                                     .in_conversation = so_far.structure.has_history(),
                                                     .is_cached = so_far.is_cached,
                                                     .reserved_cells = cells_to_come()});
    if (!own) return nullptr;
    return &(followers_[sequence] = {.so_far = &so_far, .sequence = *own, .hints = std::move(hints)});
}

bool ModelDrafter::keep_up(int sequence, const cache::Prompt& so_far) {
    if (!so_far.tiles.empty()) return false;  // They are encoded for the other model.
    Follower* follower = follow(sequence, so_far);
    if (follower == nullptr || !sequences_->make_room(cells_to_come())) return false;
    if (std::ranges::max(unread(*follower)) >= vocabulary_size_) return false;
    // Once the prompt is read, a few tokens can wait, and go along with the next draft.
    const int can_wait =
        follower->has_read ? std::min(kMaxUnread, context_.micro_batch_size() / context_.sequences()) : 1;
    if (count(unread(*follower)) > can_wait) {
        sequences_->read(follower->sequence, so_far, follower->hints, sequences_->chunk_size(1));
    }
    const bool is_ready = count(unread(*follower)) <= can_wait;
    follower->has_read = follower->has_read || is_ready;
    return is_ready;
}

std::vector<std::span<const float>> ModelDrafter::draft(std::span<const Proposal> proposals) {
    std::vector<engine::Feed> feeds;
    for (const Proposal& proposal : proposals) {
        Follower& follower = followers_.at(proposal.sequence);
        const bool is_guess = follower.proposals++ > 0;
        if (follower.proposals == 2) context_.begin_trial(follower.sequence);
        feeds.push_back({.sequence = follower.sequence,
                         .tokens = is_guess ? TokenSpan(&proposal.token, 1) : unread(follower),
                         .wants_logits = true});
    }
    context_.decode(feeds);

    std::vector<std::span<const float>> logits;
    for (int i = 0; i < count(feeds); ++i) {
        if (followers_.at(proposals[i].sequence).proposals == 1)
            sequences_->advance(feeds[i].sequence, feeds[i].tokens);
        logits.push_back(context_.logits(i).first(vocabulary_size_));
    }
    return logits;
}

void ModelDrafter::drop_drafts() {
    for (Follower& follower : std::views::values(followers_)) {
        context_.undo_trial(follower.sequence);
        follower.proposals = 0;
    }
}

void ModelDrafter::release(int sequence) {
    if (const auto gone = followers_.extract(sequence)) sequences_->close(gone.mapped().sequence);
}

}  // namespace reprise::speculation
