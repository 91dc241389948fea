#include "engine/context.h"

#include <llama.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "engine/assertions.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

// Returns the first stage with at least that size.
ContextStage stage_of(const ContextSettings& settings, int size) {
    const auto stage = std::ranges::lower_bound(settings.stages, size, {}, &ContextStage::size);
    return stage != settings.stages.end() ? *stage : ContextStage{settings.size, settings.expert_cache_bytes};
}

ContextSettings at_stage(ContextSettings settings, const ContextStage& stage) {
    settings.size = stage.size;
    settings.expert_cache_bytes = stage.expert_cache_bytes;
    return settings;
}

}  // namespace

Context::Context(const Model& model, const ContextSettings& settings)
    : model_(model),
      settings_(settings),
      handle_(model, at_stage(settings, stage_of(settings, 0))),
      vocabulary_size_(model.vocabulary().size()),
      spare_(runs_alone(model, settings) ? 1 : settings.sequences),
      flash_attention_(settings.flash_attention != FlashAttention::off),
      has_backups_(settings.backups),
      verify_size_(std::min(settings.verify_size, micro_batch_size())),
      rollback_(static_cast<int>(llama_n_rs_seq(handle_.get()))),
      held_(1 + extra_spares_of(settings)),
      ledger_(spare_, spares(), size()),
      positions_(spare_ + spares()),
      restoring_(spare_),
      rolled_back_(spare_),
      trials_(spare_) {
    shape_.whole = !handle_.can_share_ranges();
    if (shape_.whole) held_.resize(1);
    if (shape_.whole && settings.head) throw Error("a draft head's state cannot be kept with whole states");
    if (settings.head) head_ = DraftHead::make(model, settings, handle_);
    on_passing_thread([&] {
        const ThrowingAssertions guard;
        if (shape_.whole) {
            measure_whole_shape();
        } else {
            measure_shape(model);
        }
        clear_all();
    });
    judge_forks();
}

void Context::judge_forks() {
    // Forks never share window KV, so the window's cells run out first unless the context has room for all windows.
    const bool has_room = shape_.window == 0 || size() >= (shape_.window * (spare_ + spares())) + micro_batch_size();
    forks_share_cells_ = has_room && !shape_.whole;
}

void Context::resize(int size) {
    require(cells(lengths()) + held_cells() == 0, "a new size for a context that is not empty");
    const ContextStage before = stage_of(settings_, this->size());
    const ContextStage wanted = stage_of(settings_, size);
    if (rebuild(wanted) || rebuild({.size = wanted.size})) return;
    if (!rebuild(before) && !rebuild({.size = before.size})) {
        spdlog::error("stopping, because another program has taken the memory of the context");
        spdlog::default_logger()->flush();
        std::_Exit(1);
    }
    if (size < before.size) return;
    settings_.stages.clear();
    settings_.size = before.size;
}

// The old context goes first, since there is no memory for both. Returns whether there is a new one.
bool Context::rebuild(const ContextStage& stage) {
    head_.reset();
    handle_.close();
    try {
        handle_ = ContextHandle(model_, at_stage(settings_, stage));
        if (settings_.head) head_ = DraftHead::make(model_, settings_, handle_);
    } catch (const Error& error) {
        spdlog::warn("there is no context of {} tokens with {} MiB to cache experts: {}", stage.size,
                     stage.expert_cache_bytes >> 20U, error.what());
        return false;
    }
    ledger_ = CellLedger(spare_, spares(), size());
    judge_forks();
    return true;
}

void Context::measure_whole_shape() {
    shape_.recurrent = true;
    verify_size_ = rollback_ = 0;  // A whole state cannot roll back a draft.
    warm_up(Tokens{0});
    shape_.checkpoint.fixed = handle_.state_size(0, Part::all);
    warm_up(Tokens{0});
    measure_checkpoint(0);
}

void Context::measure_shape(const Model& model) {
    shape_.recurrent = model.is_recurrent();
    empty_state_ = partial_state(spare_);
    // Some models declare a window that the engine does not use: their state has no separate part.
    if (handle_.has_checkpoints()) shape_.window = llama_model_n_swa(model.handle());
    if (shape_.window > 0) {
        rollback_ = 0;  // A checkpoint after a rollback would contain all of the window's cache.
        handle_.add(spare_, limit(), 0, false);
        handle_.submit();
        distant_state_ = partial_state(spare_);
        empty_first_spare();
    }

    std::array<std::size_t, 2> block{};
    std::array<std::size_t, 2> checkpoint{};
    for (int position = 0; position < 2; ++position) {
        warm_up(Tokens{0});
        checkpoint.at(position) = handle_.state_size(0, Part::checkpoint) + (head_ ? head_->pending(0).size() : 0);
        isolate_kv(0, 0, position + 1);
        block.at(position) = handle_.state_size(spare_, Part::all);
        empty_first_spare();
    }
    if (head_) shape_.head_kv = head_->measure_kv(0);
    shape_.block = StateShape::Size::through(block[0] + shape_.head_kv.of(1), block[1] + shape_.head_kv.of(2));
    if (shape_.needs_checkpoints()) shape_.checkpoint = StateShape::Size::through(checkpoint[0], checkpoint[1]);
}

int Context::size() const { return static_cast<int>(llama_n_ctx(handle_.get())); }
int Context::batch_size() const { return handle_.batch_size(); }
int Context::micro_batch_size() const { return static_cast<int>(llama_n_ubatch(handle_.get())); }

void Context::decode(std::span<const Feed> feeds) {
    std::vector<EncodedTiles> tiles;
    std::ranges::transform(feeds, std::back_inserter(tiles), encode_tiles);
    std::vector<Feed> texts(feeds.begin(), feeds.end());
    for (int i = 0; i < count(texts); ++i) texts[i].tokens = prefill_tiles(feeds[i], tiles[i]);
    compute(texts, false);
    follow(texts);
}

// Non-finite logits are tolerated: a damaged model may fail on these tokens and still serve other prompts.
void Context::warm_up(TokenSpan tokens) {
    const ThrowingAssertions guard;
    is_warming_up_ = true;
    decode(std::array{Feed{.sequence = 0, .tokens = tokens}});
    is_warming_up_ = false;
}

void Context::compute(std::span<const Feed> feeds, bool all_logits) {
    batch_.clear();
    try {
        int total = 0;
        std::vector<int> outputs;
        for (const auto& [sequence, tokens, wants_logits, tiles] : feeds) {
            require(!restoring_[sequence], "a call on a sequence that is being restored");
            positions_[sequence].add(length(sequence), {});
            const int first = position(sequence, length(sequence));
            for (int i = 0; i < count(tokens); ++i) {
                // The last logits are computed even if nobody wants them, since they show whether the state is finite.
                const bool is_output = all_logits || i + 1 == count(tokens);
                const int index = handle_.add(sequence, first + i, tokens[i], is_output);
                if (is_output) outputs.push_back(index);
            }
            rolled_back_[sequence] = false;
            batch_.push_back({.first = total, .size = count(tokens)});
            total += count(tokens);
        }
        if (total == 0) return;
        handle_.submit();
        await_logits(outputs);
    } catch (...) {
        mark_failed();
        throw;
    }
    for (const Feed& feed : feeds) ledger_.resize(feed.sequence, length(feed.sequence) + count(feed.tokens));
}

void Context::await_logits(std::span<const int> outputs) {
    if (head_) head_->catch_up_where_long();  // This overlaps with a GPU's work on the batch.
    handle_.await();
    if (std::ranges::all_of(outputs, [&](int index) { return are_usable(handle_.logits(index, vocabulary_size_)); }))
        return;
    is_poisoned_ = true;
    if (!is_warming_up_) throw NonFiniteLogits();
}

// A failed call can leave positions that were never computed, and other sequences' recurrent state half moved. It does
// not touch the KV of earlier calls.
void Context::mark_failed() {
    llama_batch_ext_clear(handle_.batch());
    for (int spare = 0; spare < spares(); ++spare) {
        if (spare == 0 || held_[spare].value_or(Held()).is_checkpoint) drop_held(spare);
    }
    restoring_.assign(sequences(), true);
    has_failed_ = true;
}

void Context::share(int sequence, int source, int target, int from, int to) const {
    handle_.share(source, target, position(sequence, from), position(sequence, to));
}

void Context::follow(std::span<const Feed> feeds) {
    for (int i = 0; head_ && i < count(feeds); ++i) head_->follow(feeds[i].sequence, feeds[i].tokens, batch_[i].first);
}

std::span<const float> Context::logits(int feed, int before_last) const {
    const BatchRange& range = batch_.at(feed);
    return handle_.logits(range.first + range.size - 1 - before_last, vocabulary_size_);
}

void Context::clear(int sequence) {
    end_trial(sequence);
    handle_.remove(sequence, 0);
    if (head_) head_->borrow(sequence, sequence, 0);
    ledger_.resize(sequence, 0);
    restoring_[sequence] = rolled_back_[sequence] = false;
}

void Context::clear_all() {
    for (int sequence = 0; sequence < sequences(); ++sequence) clear(sequence);
    for (int spare = 0; spare < spares(); ++spare) drop_held(spare);
    has_failed_ = false;
    if (!std::exchange(is_poisoned_, false)) return;
    handle_.wipe();
    if (head_) head_->wipe();
}

bool Context::can_rewind(int sequence, int length) const {
    if (restoring_[sequence]) return false;
    if (length >= this->length(sequence)) return length == this->length(sequence);
    if (shape_.recurrent) return false;
    // Removing a tail succeeds even when the window before it is gone, so check the oldest position.
    return shape_.window == 0 ||
           llama_memory_seq_pos_min(llama_get_memory(handle_.get()), sequence) <= shape_.window_start(length);
}

void Context::rewind(int sequence, int length) {
    require(can_rewind(sequence, length), "a rewind to a state that is gone");
    if (length == this->length(sequence)) return;
    remove(sequence, length);
    if (head_) head_->borrow(sequence, sequence, length);
    ledger_.resize(sequence, length);
}

// Compressed attention grows by steps, and a window stops growing, so each measurement renews the estimate.
std::optional<std::size_t> Context::measure_checkpoint(int sequence) {
    if (!shape_.whole) return std::nullopt;
    const std::size_t bytes = handle_.state_size(sequence, Part::all);
    shape_.checkpoint.per_token =
        (bytes - std::min(bytes, shape_.checkpoint.fixed)) / std::max(1, length(sequence) - 1);
    return bytes;
}

std::vector<std::byte> Context::partial_state(int sequence) {
    std::vector<std::byte> state(handle_.state_size(sequence, Part::checkpoint));
    if (handle_.save(sequence, state, Part::checkpoint) != state.size()) throw Error("cannot save state");
    return state;
}

}  // namespace reprise::engine
