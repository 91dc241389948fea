#include "kv/sequence.h"

#include <algorithm>

namespace reprise::kv {

RestoreStatus Sequence::continue_restore(Timeout timeout) {
    const RestoreStatus status = host_.continue_restore(id_, *state_.restore, timeout);
    if (status == RestoreStatus::failed) {
        discard();
        state_.is_leased = true;
        return status;
    }
    advance(TokenSpan(state_.awaited).first(length()).subspan(state_.tokens.size()));
    if (status == RestoreStatus::done) {
        state_.restore.reset();
        state_.awaited = {};
    }
    return status;
}

cache::Chunk Sequence::next_chunk(TokenSpan tokens, const cache::CheckpointHints& hints, int limit) const {
    cache::PrefillProgress progress{.position = length(), .end = count(tokens), .tokens = tokens};
    // A prompt that is not cached is prefilled as if the model needed no checkpoints.
    if (state_.tip == nullptr)
        return cache::Placement({}, host_.costs(), context_.micro_batch_size()).next_chunk(progress, hints, limit);
    progress.last_checkpoint = cache::PrefixTree::last_checkpoint(state_.tip);
    return host_.placement(progress.end).next_chunk(progress, hints, limit);
}

bool Sequence::awaits_disk(const cache::Chunk& chunk) {
    return count(chunk.checkpoints) > host_.device_tier().vacancies() &&
           host_.awaits_disk(host_.checkpoint_bytes(chunk.end));
}

void Sequence::advance(TokenSpan tokens) {
    if (state_.tip == nullptr) return;
    state_.tokens.insert(state_.tokens.end(), tokens.begin(), tokens.end());
    state_.tip = host_.tree().extend(state_.tip, tokens, state_.in_conversation);
}

bool Sequence::checkpoint(const cache::CheckpointHint& hint) {
    return state_.tip != nullptr && host_.checkpoint(id_, state_.tip, hint);
}

void Sequence::prefill(const cache::Prompt& prompt, const cache::CheckpointHints& hints, int limit) {
    const TokenSpan tokens = prompt.path().reusable().tokens;
    const cache::Chunk chunk = next_chunk(tokens, hints, limit);
    if (awaits_disk(chunk)) {
        host_.disk_tier().await_write(kIdleTimeout);
        return;
    }
    const engine::Feed feed{
        .sequence = id_, .tokens = tokens.first(chunk.end).subspan(length()), .tiles = &prompt.tiles};
    host_.reclaim_cells(count(feed.tokens));
    context_.decode({&feed, 1});
    advance(feed.tokens);
    for (const cache::CheckpointHint& hint : chunk.checkpoints) checkpoint(hint);
}

void Sequence::prepare_undo(int drafts) {
    if (drafts > context_.undo(id_).free) host_.with_free_spare();
}

std::vector<std::byte> Sequence::copy_block(int from, int to) {
    std::vector<std::byte> bytes(context_.shape().block.of(to - from));
    bytes.resize(host_.with_free_spare().save_block(id_, from, to, bytes));
    return bytes;
}

std::vector<std::byte> Sequence::copy_checkpoint() {
    engine::Context& context = host_.with_free_spare();
    const int from = context.shape().window_start(length());
    std::vector<std::byte> bytes(context.room_for_checkpoint(id_));
    bytes.resize(context.save_checkpoint(id_, from, length(), bytes));
    return bytes;
}

void Sequence::begin_import(TokenSpan tokens, std::unique_ptr<Restore> restore) {
    context_.begin_restore(id_, id_, 0, tokens);
    state_.awaited.assign(tokens.begin(), tokens.end());
    state_.restore = std::move(restore);
    state_.is_import = true;
}

// Whether a prompt that shares `common` tokens with this sequence continues its conversation.
bool Sequence::is_next_turn(int common) const {
    return common >= state_.prompt_length - std::min(kTurnSlack, state_.prompt_length / 2);
}

void Sequence::end_lease() {
    // An unfinished restore has nothing that the disk lacks. After a failed call, the reset sees to it.
    if (state_.tip == nullptr || (is_restoring() && !context_.has_failed())) {
        discard();
        return;
    }
    // A request that ends where it resumed has not replaced that checkpoint after all.
    if (uncheckpointed() < kMinReply) host_.tree().renew_last_checkpoint(state_.tip);
    state_.is_leased = false;
    state_.end_unsaved = true;
    state_.prompt_length = std::min(state_.prompt_length, count(state_.tokens));  // It may have been cancelled.
    state_.last_used = ++ended_leases_;
}

// Takes a checkpoint at the sequence's end, if that is worth the copy.
void Sequence::offer_checkpoint(double reuse_probability) {
    // Where the others take no copy before the first token, an unlikely one does not get to.
    const bool would_copy = host_.device_tier().has_extra_spares() && !context_.can_hold_checkpoint(id_);
    if (would_copy && reuse_probability < cache::kLikely) return;
    if (host_.placement(length()).worth_copying(reuse_probability, uncheckpointed()))
        checkpoint({.position = length(), .reuse_probability = reuse_probability});
}

// Saves what the sequence holds and ends its live path. Its cells stay in the engine, for a successor to start from.
void Sequence::leave_tree(double reuse_probability) {
    if (state_.tip == nullptr) return;
    offer_checkpoint(reuse_probability);
    host_.leave(id_, state_.tip);
    state_ = {};
}

void Sequence::swap_out() {
    leave_tree(cache::kLikely);
    context_.clear(id_);
}

void Sequence::discard() {
    if (state_.tip != nullptr) host_.tree().abandon(state_.tip);
    context_.clear(id_);
    state_ = {};
}

}  // namespace reprise::kv
