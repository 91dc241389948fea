#include "engine/context.h"

#include <fmt/format.h>
#include <llama.h>

#include <array>
#include <stdexcept>

#include "engine/runtime.h"

namespace reprise::engine {
namespace {

constexpr unsigned kWhole = LLAMA_STATE_SEQ_FLAGS_NONE;
constexpr unsigned kPartial = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;  // Recurrent state and window rows.
constexpr int kOpenEnd = -1;

void require(bool condition, const char* rule) {
    if (!condition) throw std::logic_error(rule);
}

std::size_t save(llama_context* context, int sequence, std::span<std::byte> out, unsigned flags) {
    return llama_state_seq_get_data_ext(context, reinterpret_cast<std::uint8_t*>(out.data()), out.size(), sequence,
                                        flags);
}

StateShape::Size size_from(std::size_t one_token, std::size_t two_tokens) {
    return {.fixed = (2 * one_token) - two_tokens, .per_token = two_tokens - one_token};
}

}  // namespace

Context::Context(const Model& model, const ContextSettings& settings)
    : handle_(model, settings),
      memory_(llama_get_memory(handle_.get())),
      vocabulary_size_(model.vocabulary().size()),
      spare_(settings.sequences),
      flash_attention_(settings.flash_attention != FlashAttention::off),
      ledger_(settings.sequences),
      restoring_(settings.sequences) {
    on_passing_thread([&] { measure_shape(model); });
    // Forks never share window rows. Where the context is smaller than all windows, those run out first.
    forks_share_cells_ = shape_.window == 0 || size() >= (shape_.window * (spare_ + 1)) + micro_batch_size();
}

void Context::measure_shape(const Model& model) {
    const auto state_size = [&](int sequence, unsigned flags) {
        return llama_state_seq_get_size_ext(handle_.get(), sequence, flags);
    };
    shape_.recurrent = llama_model_is_hybrid(model.handle()) || llama_model_is_recurrent(model.handle());
    empty_state_ = partial_state(spare_);
    // Some models declare a window that the engine does not use: their state has no separate part.
    if (state_size(spare_, kPartial) != state_size(spare_, kWhole)) shape_.window = llama_model_n_swa(model.handle());
    if (shape_.window > 0) {
        add(spare_, size(), 0, false);
        submit();
        distant_state_ = partial_state(spare_);
        drop_held();
    }

    std::array<std::size_t, 2> span{};
    std::array<std::size_t, 2> checkpoint{};
    for (int position = 0; position < 2; ++position) {
        add(0, position, 0, true);
        submit();
        checkpoint.at(position) = state_size(0, kPartial);
        isolate_rows(0, 0, position + 1);
        span.at(position) = state_size(spare_, kWhole);
        drop_held();
    }
    clear(0);
    shape_.span = size_from(span[0], span[1]);
    if (shape_.needs_checkpoints()) shape_.checkpoint = size_from(checkpoint[0], checkpoint[1]);
}

int Context::size() const { return static_cast<int>(llama_n_ctx(handle_.get())); }
int Context::batch_size() const { return static_cast<int>(llama_n_batch(handle_.get())); }
int Context::micro_batch_size() const { return static_cast<int>(llama_n_ubatch(handle_.get())); }

void Context::decode(std::span<const Feed> feeds) {
    last_tokens_.clear();
    try {
        int total = 0;
        for (const auto& [sequence, tokens, wants_logits] : feeds) {
            require(!restoring_[sequence], "a call on a sequence that is being restored");
            for (int i = 0; i < count(tokens); ++i) {
                add(sequence, length(sequence) + i, tokens[i], wants_logits && i + 1 == count(tokens));
            }
            ledger_.resize(sequence, length(sequence) + count(tokens));
            total += count(tokens);
            last_tokens_.push_back(total - 1);
        }
        submit();
    } catch (...) {
        // A failed call can leave positions that were never computed, and other sequences' state half moved.
        llama_batch_ext_clear(handle_.batch());
        clear_all();
        throw;
    }
}

void Context::add(int sequence, int position, Token token, bool wants_logits) {
    const int index = llama_batch_ext_add_token(handle_.batch(), sequence, token);
    if (index < 0) throw Error(fmt::format("the engine refused token {} (status {})", token, index));
    llama_batch_ext_set_pos(handle_.batch(), index, &position);
    llama_batch_ext_set_output_logits(handle_.batch(), index, wants_logits);
}

void Context::submit() {
    const int status = llama_process(handle_.get(), LLAMA_PROCESS_TYPE_DECODE, handle_.batch());
    llama_batch_ext_clear(handle_.batch());
    if (status != 0) throw Error(fmt::format("the engine failed on a batch (status {})", status));
    llama_synchronize(handle_.get());
}

std::span<const float> Context::logits(int feed) const {
    const float* row = llama_get_logits_ith(handle_.get(), last_tokens_.at(feed));
    if (row == nullptr) throw Error("the engine gave no logits");
    return {row, static_cast<std::size_t>(vocabulary_size_)};
}

void Context::clear(int sequence) {
    llama_memory_seq_rm(memory_, sequence, 0, kOpenEnd);
    ledger_.resize(sequence, 0);
    restoring_[sequence] = false;
}

void Context::clear_all() {
    for (int sequence = 0; sequence < sequences(); ++sequence) clear(sequence);
    drop_held();
}

bool Context::can_rewind(int sequence, int length) const {
    if (restoring_[sequence]) return false;
    if (length >= this->length(sequence)) return length == this->length(sequence);
    if (shape_.recurrent) return false;
    // Removing a tail succeeds even when the window before it is gone, so ask for the oldest row.
    return shape_.window == 0 || llama_memory_seq_pos_min(memory_, sequence) <= shape_.window_start(length);
}

void Context::rewind(int sequence, int length) {
    require(can_rewind(sequence, length), "a rewind to a state that is gone");
    llama_memory_seq_rm(memory_, sequence, length, kOpenEnd);
    ledger_.resize(sequence, length);
}

template <class Step>
void Context::restore_step(int sequence, const Step& step) {
    try {
        require(!holding_, "a restore while a checkpoint is held");
        step();
    } catch (...) {
        // A failed load leaves a sequence half erased.
        clear(sequence);
        drop_held();
        throw;
    }
}

void Context::begin_restore(int sequence, int donor, int lent) {
    restore_step(sequence, [&] {
        require(lent <= length(donor), "more rows borrowed than the donor has");
        if (donor != sequence) {
            clear(sequence);
            llama_memory_seq_cp(memory_, donor, sequence, 0, lent);
            if (forks_share_cells_) ledger_.fork(donor, sequence, lent);
            // The donor could not recycle its window rows while they are shared.
            if (shape_.window > 0 && lent > 0) load(sequence, distant_state_, kPartial);
        }
        // A copy from the empty spare drops the recurrent state, which would forbid the cut.
        if (shape_.recurrent) llama_memory_seq_cp(memory_, spare_, sequence, 0, 0);
        require(llama_memory_seq_rm(memory_, sequence, lent, kOpenEnd), "rows that cannot be cut");
        ledger_.resize(sequence, lent);
        restoring_[sequence] = true;
    });
}

void Context::append_rows(int sequence, const Saved& span) {
    restore_step(sequence, [&] {
        // The engine would not notice.
        require(restoring_[sequence] && span.from == length(sequence), "a gap between spans");
        load(spare_, span.bytes, kWhole);
        llama_memory_seq_cp(memory_, spare_, sequence, span.from, span.to);
        drop_held();
        ledger_.resize(sequence, span.to);
    });
}

void Context::finish_restore(int sequence, int length, std::span<const Saved> checkpoint) {
    restore_step(sequence, [&] {
        require(restoring_[sequence] && length == this->length(sequence), "spans that end elsewhere");
        if (shape_.needs_checkpoints() && length > 0) load_checkpoint(sequence, checkpoint);
        require(llama_memory_seq_pos_max(memory_, sequence) == length - 1, "state from another position");
        restoring_[sequence] = false;
    });
}

void Context::load_checkpoint(int sequence, std::span<const Saved> parts) {
    require(!parts.empty() && parts.front().from <= shape_.window_start(length(sequence)) &&
                parts.back().to == length(sequence),
            "a checkpoint that does not cover the position");
    // The first part replaces the window rows that the sequence had.
    load(sequence, parts.front().bytes, kPartial);
    for (std::size_t i = 1; i < parts.size(); ++i) {
        require(parts[i].from == parts[i - 1].to, "a gap in a window");
        load(spare_, parts[i].bytes, kPartial);
        llama_memory_seq_cp(memory_, spare_, sequence, parts[i].from, parts[i].to);
        drop_held();
    }
}

void Context::save_span(int sequence, int from, int to, std::span<std::byte> out) {
    require(!holding_ && from < to && to <= length(sequence), "a span that cannot be saved");
    try {
        isolate_rows(sequence, from, to);
        if (save(handle_.get(), spare_, out, kWhole) != shape_.span.of(to - from)) throw Error("cannot save a span");
    } catch (...) {
        drop_held();
        throw;
    }
    drop_held();
}

// Leaves the spare with the full-attention rows [from, to) and nothing else. No rows move.
void Context::isolate_rows(int sequence, int from, int to) {
    llama_memory_seq_cp(memory_, sequence, spare_, from, to);
    if (shape_.window > 0) load(spare_, distant_state_, kPartial);  // An empty window would load as no change.
    if (shape_.recurrent) load(spare_, empty_state_, kPartial);
    if (shape_.window > 0) llama_memory_seq_rm(memory_, spare_, size(), kOpenEnd);
}

void Context::hold_checkpoint(int sequence, int from, int to) {
    require(!holding_ && can_rewind(sequence, to), "a checkpoint of a state that is gone");
    // Recurrent state is shared whatever the range, and the engine copies it when the sequence next writes.
    llama_memory_seq_cp(memory_, sequence, spare_, from, to);
    holding_ = true;
}

std::size_t Context::save_held(std::span<std::byte> out) {
    require(holding_, "no checkpoint is held");
    const std::size_t size = save(handle_.get(), spare_, out, kPartial);
    drop_held();
    if (size == 0) throw Error("cannot save a checkpoint");
    return size;
}

void Context::drop_held() {
    llama_memory_seq_rm(memory_, spare_, 0, kOpenEnd);
    holding_ = false;
}

void Context::load(int sequence, std::span<const std::byte> bytes, unsigned flags) {
    const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
    if (llama_state_seq_set_data_ext(handle_.get(), data, bytes.size(), sequence, flags) != bytes.size()) {
        throw Error("cannot load saved state");
    }
}

std::vector<std::byte> Context::partial_state(int sequence) {
    std::vector<std::byte> state(llama_state_seq_get_size_ext(handle_.get(), sequence, kPartial));
    if (save(handle_.get(), sequence, state, kPartial) != state.size()) throw Error("cannot save state");
    return state;
}

}  // namespace reprise::engine
