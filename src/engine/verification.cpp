// The methods of Context that verify draft tokens and roll them back.
#include <algorithm>
#include <array>
#include <utility>

#include "engine/context.h"
#include "engine/runtime.h"

namespace reprise::engine {

Undo Context::undo(int sequence) const {
    if (!shape_.recurrent) return {.free = verify_size_, .can_replay = false};
    return {.free = rollback_, .can_replay = !rolled_back_[sequence] && !shape_.whole};
}

void Context::verify(std::span<const Feed> feeds) {
    int total = 0;
    for (const Feed& feed : feeds) {
        total += count(feed.tokens);
        // libllama would split unequal feeds into micro-batches, and then roll back to states that it has moved.
        require(!shape_.recurrent || feed.tokens.size() == feeds.front().tokens.size(), "drafts of unequal lengths");
        if (count(feed.tokens) - 1 <= undo(feed.sequence).free) continue;
        require(feeds.size() == 1, "a long draft beside another");
        begin_trial(feed.sequence);
    }
    require(total <= std::max(verify_size_, count(feeds)), "drafts that do not fit one call");
    compute(feeds, true);
}

void Context::keep(std::span<const Feed> kept) {
    require(kept.size() == batch_.size(), "keeping tokens of another call");
    const std::vector<BatchRange> ranges = batch_;
    follow(kept);
    for (int i = 0; i < count(kept); ++i) {
        const auto& [sequence, tokens, wants_logits, tiles] = kept[i];
        const int dropped = ranges[i].size - count(tokens);
        // libllama's rollback states do not include the one from before the call.
        require(dropped >= 0 && !tokens.empty(), "keeping none of a call");
        if (dropped > undo(sequence).free) {
            undo_trial(sequence);
            compute(std::array{Feed{.sequence = sequence, .tokens = tokens}}, false);
            continue;
        }
        end_trial(sequence);
        if (dropped == 0) continue;
        require(remove(sequence, length(sequence) - dropped), "a rollback that the engine refused");
        ledger_.resize(sequence, length(sequence) - dropped);
        rolled_back_[sequence] = shape_.recurrent;
    }
}

void Context::begin_trial(int sequence) {
    require(!rolled_back_[sequence] && !trials_[sequence], "a trial from a state that cannot be set aside");
    require(backup_of(sequence) != spare_ || !held_[0], "a trial in a spare that is not free");
    // Sharing is enough for a backup: shared window cells are not recycled, and recurrent state is copy-on-write.
    share(sequence, sequence, backup_of(sequence), shape_.window_start(length(sequence)), length(sequence));
    trials_[sequence] = length(sequence);
}

void Context::undo_trial(int sequence) {
    const std::optional<int> start = trials_[sequence];
    if (!start) return;
    if (shape_.recurrent) handle_.share(backup_of(sequence), sequence, 0, 0);
    require(remove(sequence, *start), "a trial that cannot be undone");
    ledger_.resize(sequence, *start);
    end_trial(sequence);
}

void Context::end_trial(int sequence) {
    if (std::exchange(trials_[sequence], std::nullopt)) handle_.remove(backup_of(sequence), 0);
}

}  // namespace reprise::engine
