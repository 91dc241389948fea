#include "engine/heads/cached_head.h"

#include <llama.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "engine/heads/head_params.h"

namespace reprise::engine {
namespace {

constexpr int kLongBacklog = 64;

// Only an MTP head's graph goes on after it has written its KV.
llama_context_params watched(llama_context_params params, Shortcut& shortcut) {
    if (params.ctx_type != LLAMA_CONTEXT_TYPE_MTP) return params;
    params.cb_eval = Shortcut::watch;
    params.cb_eval_user_data = &shortcut;
    return params;
}

}  // namespace

CachedHead::CachedHead(const Model& model, const ContextSettings& settings, const ContextHandle& target)
    : target_(target.get()),
      handle_(model.head_model(), watched(head_params(model, settings, target_), shortcut_), target),
      kv_(model, settings, handle_, settings.sequences),
      vocabulary_size_(model.vocabulary().size()),
      tracks_(settings.sequences) {}

void CachedHead::submit(bool needs_output) {
    shortcut_.prepare(needs_output);
    try {
        handle_.submit();
    } catch (...) {
        for (int sequence = 0; sequence < count(tracks_); ++sequence) cut_drafts(sequence);
        throw;
    }
}

void CachedHead::settle(int sequence, int size) {
    Track& track = tracks_[sequence];
    kv_.retain(sequence, track.computed, track.computed + size);
    track.computed += size;
    track.backlog.erase(track.backlog.begin(), track.backlog.begin() + size);
}

void CachedHead::catch_up(std::span<const int> sequences) {
    // State from without this head leaves a gap. libllama may refuse a token that does not follow the last position,
    // but never one in an empty sequence.
    for (const int sequence : sequences) {
        if (handle_.length(sequence) != tracks_[sequence].computed + tracks_[sequence].drafted) kv_.cut(sequence, 0);
    }
    for (;;) {
        std::vector<int> sizes;
        int room = handle_.batch_size();
        for (const int sequence : sequences) {
            const Track& track = tracks_[sequence];
            room -= sizes.emplace_back(std::min(room, count(track.backlog)));
            for (int i = 0; i < sizes.back(); ++i) add_input(sequence, track.computed + i, track.backlog[i]);
        }
        if (room == handle_.batch_size()) return;
        submit(false);
        for (int i = 0; i < count(sequences); ++i) settle(sequences[i], sizes[i]);
    }
}

void CachedHead::catch_up(std::span<const Proposal> proposals) {
    std::vector<int> sequences;
    std::ranges::transform(proposals, std::back_inserter(sequences), &Proposal::sequence);
    catch_up(sequences);
}

// `source` is a sequence or a spare, and a spare has no backlog.
void CachedHead::catch_up_to(int source, int length) {
    if (source < count(tracks_) && length > tracks_[source].computed) catch_up(std::span<const int>(&source, 1));
}

void CachedHead::catch_up_where_long() {
    for (int sequence = 0; sequence < count(tracks_); ++sequence) {
        if (count(tracks_[sequence].backlog) >= kLongBacklog) catch_up(std::span<const int>(&sequence, 1));
    }
}

void CachedHead::cut_drafts(int sequence) {
    kv_.cut(sequence, tracks_[sequence].computed);
    tracks_[sequence].drafted = 0;
}

void CachedHead::drop_drafts() {
    for (int sequence = 0; sequence < count(tracks_); ++sequence) {
        if (tracks_[sequence].drafted > 0) cut_drafts(sequence);
    }
}

void CachedHead::borrow(int sequence, int donor, int length) {
    catch_up_to(donor, length);
    kv_.cut(sequence, donor == sequence ? length : 0);
    if (donor != sequence) kv_.share(donor, sequence, 0, length);
    tracks_[sequence] = {.computed = length};
}

void CachedHead::append_block(int sequence, int from, int to, std::span<const std::byte> saved) {
    tracks_[sequence].computed = to;
    if (!kv_.load(sequence, from, to, saved) && !std::exchange(has_met_gap_, true))
        spdlog::info(
            "state that was stored without this draft head gives poorer drafts; `reprise cache clear` renews it");
}

StateShape::Size CachedHead::measure_kv(int sequence) {
    catch_up_to(sequence, 2);
    return kv_.measure(sequence);
}

std::size_t CachedHead::save_kv(int source, int from, int to, std::span<std::byte> out) {
    catch_up_to(source, to);
    return kv_.save(source, from, to, out);
}

void CachedHead::hold_kv(int spare, int source, int from, int to) {
    catch_up_to(source, to);
    kv_.share(source, spare, from, to);
}

}  // namespace reprise::engine
