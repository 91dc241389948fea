#include "fake_engine.h"

#include <sys/mman.h>

#include <array>
#include <ranges>

using reprise::simulation::Activity;
using reprise::simulation::Fingerprint;
using reprise::simulation::require;
using reprise::simulation::Stamp;

namespace {

struct Memory {
    struct Sequence {
        std::vector<Fingerprint> prefixes = {0};  // For each length up to its own.
        int first_window_row = 0;
    };

    std::vector<Sequence> sequences;
};

}  // namespace

struct llama_context {
    llama_model model;
    reprise::engine::ContextSettings settings;
    Memory memory;
    std::vector<Stamp> held;  // One for each spare.
    std::vector<std::array<float, 4>> logits;

    Stamp stamp(int sequence, int from, int to, bool is_checkpoint) const {
        const reprise::StateShape& shape = model.profile.shape;
        const auto first = memory.sequences[sequence].prefixes.begin();
        return {.is_checkpoint = is_checkpoint,
                .from = from,
                .bytes = (is_checkpoint ? shape.checkpoint : shape.block).of(to - from),
                .prefixes = {first + from, first + to + 1}};
    }

    std::size_t save(const Stamp& stamp, int runs, std::span<std::byte> out) const {
        require(out.size() == stamp.bytes, "a buffer of the wrong size");
        model.contents->put(out, stamp);
        model.clock->spend((static_cast<double>(out.size()) * model.profile.saved_byte) + (runs * model.profile.run),
                           Activity::saving);
        // The pool writes to a recurrent checkpoint's buffer in advance. Give those pages back.
        if (stamp.is_checkpoint && model.profile.shape.recurrent) madvise(out.data(), out.size(), MADV_DONTNEED);
        return out.size();
    }

    const Stamp& load(const reprise::engine::Saved& saved, bool is_checkpoint) const {
        const Stamp& stamp = model.contents->of(saved.bytes);
        require(stamp.is_checkpoint == is_checkpoint && stamp.from == saved.from && stamp.bytes == saved.bytes.size() &&
                    saved.to - saved.from < reprise::count(stamp.prefixes),
                "state of another kind or place");
        model.clock->spend(static_cast<double>(stamp.bytes) * model.profile.loaded_byte, Activity::loading);
        return stamp;
    }
};

namespace reprise::engine {
namespace {

std::array<float, 4> spell(Fingerprint fingerprint) {
    std::array<float, 4> parts{};
    for (float& part : std::views::reverse(parts)) {
        part = static_cast<float>(fingerprint & 0xffffU);
        fingerprint >>= 16U;
    }
    return parts;
}

}  // namespace

Model::Model(const ModelSettings& /*settings*/) : model_(new llama_model, [](llama_model* model) { delete model; }) {}

ContextHandle::ContextHandle(const Model& model, const ContextSettings& settings)
    : context_(new llama_context{.model = *model.handle(), .settings = settings},
               [](llama_context* context) { delete context; }),
      batch_(nullptr, nullptr) {
    context_->memory.sequences.resize(settings.sequences);
    context_->held.resize(1 + settings.extra_spares);
}

Context::Context(const Model& model, const ContextSettings& settings)
    : model_(model),
      settings_(settings),
      handle_(model, settings),
      vocabulary_size_(count(spell(0))),
      spare_(settings.sequences),
      flash_attention_(settings.flash_attention != FlashAttention::off),
      held_(1 + settings.extra_spares),
      shape_(model.handle()->profile.shape),
      ledger_(settings.sequences, spares(), settings.size),
      restoring_(settings.sequences),
      rolled_back_(settings.sequences) {
    if (!settings.stages.empty()) handle_.get()->settings.size = settings.stages.front().size;
}

void Context::resize(int size) {
    require(ledger_.map().used() == 0, "a new size for a context that is not empty");
    handle_.get()->settings.size = size;
    handle_.get()->model.clock->spend(handle_.get()->model.profile.rebuild, Activity::rebuilding);
}

int Context::size() const { return handle_.get()->settings.size; }
int Context::batch_size() const { return handle_.get()->settings.batch; }
int Context::micro_batch_size() const { return handle_.get()->settings.micro_batch; }

void Context::decode(std::span<const Feed> feeds) {
    llama_context& fake = *handle_.get();
    // Only the window KV that the engine promises outlives a call. It often keeps more.
    for (int sequence = 0; sequence < sequences(); ++sequence) {
        int& first = handle_.get()->memory.sequences[sequence].first_window_row;
        first = std::max(first, shape_.window_start(length(sequence)));
    }
    fake.logits.clear();
    int total = 0;
    for (const Feed& feed : feeds) {
        require(!restoring_[feed.sequence], "a call on a sequence that is being restored");
        std::vector<Fingerprint>& prefixes = handle_.get()->memory.sequences[feed.sequence].prefixes;
        for (const Token token : feed.tokens) prefixes.push_back(simulation::followed_by(prefixes.back(), token));
        ledger_.resize(feed.sequence, count(prefixes) - 1);
        fake.logits.push_back(spell(feed.wants_logits ? prefixes.back() : 0));
        total += count(feed.tokens);
    }
    require(total <= batch_size() && ledger_.map().used() <= size(), "a call that does not fit");
    const int calls = (total + micro_batch_size() - 1) / micro_batch_size();
    const simulation::Profile& profile = fake.model.profile;
    fake.model.clock->spend((calls * profile.call) + (total * profile.token), Activity::computing);
}

void Context::warm_up(TokenSpan tokens) { decode(std::array{Feed{.sequence = 0, .tokens = tokens}}); }

std::span<const float> Context::logits(int feed, int /*before_last*/) const { return handle_.get()->logits.at(feed); }

// The simulation is of the cache, and drafts nothing.
// NOLINTBEGIN(readability-convert-member-functions-to-static)
Undo Context::undo(int /*sequence*/) const { return {}; }
void Context::verify(std::span<const Feed> /*feeds*/) { require(false, "drafts"); }
void Context::keep(std::span<const Feed> /*kept*/) { require(false, "drafts"); }
std::shared_ptr<std::byte> Context::allocate_pinned(std::size_t /*size*/) const { return nullptr; }
// Its sizes are exact.
std::optional<std::size_t> Context::measure_checkpoint(int /*sequence*/) { return std::nullopt; }
// NOLINTEND(readability-convert-member-functions-to-static)

void Context::clear(int sequence) {
    handle_.get()->memory.sequences[sequence] = {};
    ledger_.resize(sequence, 0);
    restoring_[sequence] = false;
}

void Context::clear_all() {
    for (int sequence = 0; sequence < sequences(); ++sequence) clear(sequence);
    for (int spare = 0; spare < spares(); ++spare) drop_held(spare);
}

bool Context::can_rewind(int sequence, int length) const {
    if (restoring_[sequence] || length > this->length(sequence)) return false;
    if (length == this->length(sequence)) return true;
    if (shape_.recurrent) return false;
    return shape_.window == 0 ||
           handle_.get()->memory.sequences[sequence].first_window_row <= shape_.window_start(length);
}

void Context::rewind(int sequence, int length) {
    require(can_rewind(sequence, length), "a rewind to a state that is gone");
    handle_.get()->memory.sequences[sequence].prefixes.resize(length + 1);
    ledger_.resize(sequence, length);
}

void Context::begin_restore(int sequence, int donor, int lent, TokenSpan /*tokens*/) {
    require(lent <= length(donor), "more KV borrowed than the donor has");
    auto& all = handle_.get()->memory.sequences;
    if (donor != sequence) {
        clear(sequence);
        all[sequence] = all[donor];
        ledger_.fork(donor, sequence, lent);
    }
    all[sequence].prefixes.resize(lent + 1);
    ledger_.resize(sequence, lent);
    restoring_[sequence] = true;
}

void Context::append_block(int sequence, const Saved& block) {
    require(!held_[0], "a KV block for a spare that is not free");
    require(restoring_[sequence] && block.from == length(sequence), "a gap between KV blocks");
    const std::vector<Fingerprint>& saved = handle_.get()->load(block, false).prefixes;
    std::vector<Fingerprint>& prefixes = handle_.get()->memory.sequences[sequence].prefixes;
    require(saved.front() == prefixes.back(), "KV that follows other tokens");
    require(ledger_.map().used() + count(saved) - 1 <= size(), "a KV block that does not fit");
    prefixes.insert(prefixes.end(), saved.begin() + 1, saved.begin() + 1 + (block.to - block.from));
    ledger_.resize(sequence, block.to);
}

void Context::finish_restore(int sequence, int length, std::span<const Saved> checkpoint) {
    require(!held_[0] || checkpoint.size() <= 1, "a window's part for a spare that is not free");
    require(restoring_[sequence] && length == this->length(sequence), "KV blocks that end elsewhere");
    Memory::Sequence& state = handle_.get()->memory.sequences[sequence];
    state.first_window_row = 0;
    if (shape_.needs_checkpoints() && length > 0) {
        require(!checkpoint.empty() && checkpoint.front().from <= shape_.window_start(length) &&
                    checkpoint.back().to == length,
                "a checkpoint that does not cover the position");
        int reached = state.first_window_row = checkpoint.front().from;
        for (const Saved& part : checkpoint) {
            require(std::exchange(reached, part.to) == part.from, "a gap in a window");
            require(handle_.get()->load(part, true).prefixes.back() == state.prefixes.at(part.to),
                    "a checkpoint of other tokens");
        }
    }
    restoring_[sequence] = false;
}

bool Context::can_restore_from(int sequence, int spare) const {
    const std::optional<Held>& held = held_[spare];
    return held && held->is_checkpoint &&
           (shape_.window == 0 || (held->sequence == sequence && held->from <= shape_.window_start(held->to) &&
                                   ledger_.map().still_shares(sequence, spare_ + spare)));
}

void Context::finish_restore_from(int sequence, int spare) {
    const Stamp& held = handle_.get()->held[spare];
    Memory::Sequence& state = handle_.get()->memory.sequences[sequence];
    require(restoring_[sequence] && can_restore_from(sequence, spare) && held.prefixes.back() == state.prefixes.back(),
            "a held checkpoint of other tokens");
    state.first_window_row = held.from;
    restoring_[sequence] = false;
}

std::size_t Context::save_block(int sequence, int from, int to, std::span<std::byte> out) {
    require(!held_[0] && from < to && to <= length(sequence), "a KV block that cannot be saved");
    return handle_.get()->save(handle_.get()->stamp(sequence, from, to, false), runs(sequence, from, to), out);
}

std::size_t Context::save_checkpoint(int sequence, int from, int to, std::span<std::byte> out) {
    require(!held_[0] && can_rewind(sequence, to), "a checkpoint of a state that is gone");
    return handle_.get()->save(handle_.get()->stamp(sequence, from, to, true), runs(sequence, from, to), out);
}

void Context::hold_checkpoint(int spare, int sequence, int from, int to) {
    require(can_rewind(sequence, to), "a checkpoint of a state that is gone");
    hold(spare, {.sequence = sequence, .from = from, .to = to, .is_checkpoint = true});
}

void Context::hold_kv(int spare, int sequence, int from, int to) {
    require(spare > 0 && from < to && to <= length(sequence), "KV that cannot be held");
    hold(spare, {.sequence = sequence, .from = from, .to = to});
}

void Context::hold(int spare, Held held) {
    require(!held_[spare], "a spare that is not free");
    handle_.get()->held[spare] = handle_.get()->stamp(held.sequence, held.from, held.to, held.is_checkpoint);
    ledger_.hold(held.sequence, spare_ + spare, held.from, held.to);
    held_[spare] = std::move(held);
}

std::size_t Context::save_held(int spare, int from, int to, std::span<std::byte> out) {
    Stamp part = handle_.get()->held[spare];
    require(held_[spare] && from >= part.from && to - part.from < count(part.prefixes), "state that is not held");
    require(spare == 0 ? to - from + 1 == count(part.prefixes) : !held_[0], "a part for a spare that is not free");
    part.prefixes = {part.prefixes.begin() + (from - part.from), part.prefixes.begin() + (to - part.from) + 1};
    part.from = from;
    part.bytes = (part.is_checkpoint ? shape_.checkpoint : shape_.block).of(to - from);
    return handle_.get()->save(part, runs(spare_ + spare, from, to), out);
}

void Context::drop_held(int spare) {
    ledger_.release(spare_ + spare);
    held_[spare].reset();
}

}  // namespace reprise::engine
