#include "engine/heads/head_kv.h"

#include <llama.h>

#include <algorithm>
#include <string_view>

#include "base/digest.h"
#include "engine/identity.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

// libllama's own state begins with another number, so the KV of a built-in head needs no tag.
constexpr std::string_view kTagStart = "drafter:";

std::string tag_of(const Model& model, const ContextSettings& settings) {
    if (&model.head_model() == &model) return "";
    const Digest file = Weights::of(model.head_model().settings().path).sampled_content();
    return std::string(kTagStart) + short_name(digest_of({file, settings.head_key_type.value_or(settings.key_type),
                                                          settings.head_value_type.value_or(settings.value_type)}));
}

// Empties a sequence at the end of a scope, also after a failed load, which leaves it half erased.
class Emptying {
public:
    Emptying(const ContextHandle& handle, int sequence) : handle_(handle), sequence_(sequence) {}
    Emptying(const Emptying&) = delete;
    Emptying& operator=(const Emptying&) = delete;
    ~Emptying() { handle_.remove(sequence_, 0); }

private:
    const ContextHandle& handle_;
    int sequence_;
};

}  // namespace

HeadKv::HeadKv(const Model& model, const ContextSettings& settings, const ContextHandle& handle, int spare)
    : handle_(handle),
      spare_(spare),
      window_(llama_model_n_swa(model.head_model().handle())),
      tag_(tag_of(model, settings)) {
    if (window_ == 0 && handle.has_checkpoints()) throw Error("the draft head has state beyond its KV");
}

int HeadKv::twin_of(int sequence) const { return sequence + static_cast<int>(llama_n_seq_max(handle_.get()) / 2); }

void HeadKv::retain(int sequence, int from, int to) const {
    if (window_ > 0 && from < to) handle_.share(sequence, twin_of(sequence), from, to);
}

void HeadKv::share(int source, int target, int from, int to) const {
    handle_.share(source, target, from, to);
    retain(target, from, to);
}

void HeadKv::cut(int sequence, int length) const {
    handle_.remove(sequence, length);
    if (window_ > 0) handle_.remove(twin_of(sequence), length);
}

StateShape::Size HeadKv::measure(int sequence) const {
    const auto bytes_of = [&](int tokens) {
        const Emptying emptying(handle_, spare_);
        handle_.share(sequence, spare_, 0, tokens);
        return handle_.state_size(spare_, Part::all);
    };
    const StateShape::Size piece = StateShape::Size::through(bytes_of(1), bytes_of(2));
    // Each further piece repeats the fixed part.
    const std::size_t repeats = window_ > 0 ? (piece.fixed / window_) + 1 : 0;
    return {.fixed = tag_.size() + piece.fixed, .per_token = piece.per_token + repeats};
}

std::size_t HeadKv::save(int source, int from, int to, std::span<std::byte> out) const {
    require(tag_.size() <= out.size(), "no room for a draft head's KV");
    std::ranges::copy(std::as_bytes(std::span(tag_)), out.begin());
    std::size_t size = tag_.size();
    for (const int piece = window_ > 0 ? window_ : to - from; from < to; from += piece) {
        const Emptying emptying(handle_, spare_);
        handle_.share(source, spare_, from, std::min(to, from + piece));
        const std::size_t written = handle_.save(spare_, out.subspan(size), Part::all);
        if (written == 0) throw Error("cannot save the draft head's KV");
        size += written;
    }
    return size;
}

bool HeadKv::is_own(std::span<const std::byte> saved) const {
    const std::string_view bytes(reinterpret_cast<const char*>(saved.data()), saved.size());
    return tag_.empty() ? !bytes.empty() && !bytes.starts_with(kTagStart) : bytes.starts_with(tag_);
}

bool HeadKv::load(int sequence, int from, int to, std::span<const std::byte> saved) const {
    if (!is_own(saved)) return false;
    for (saved = saved.subspan(tag_.size()); !saved.empty();) {
        const Emptying emptying(handle_, spare_);
        saved = handle_.load(spare_, saved, Part::all);
        handle_.share(spare_, sequence, from, to);
        if (window_ > 0) handle_.share(spare_, twin_of(sequence), from, to);
    }
    return true;
}

}  // namespace reprise::engine
