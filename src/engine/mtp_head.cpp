#include "engine/mtp_head.h"

#include <llama.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/runtime.h"
#include "engine/undeclared.h"

namespace reprise::engine {
namespace {

constexpr int kLongBacklog = 64;

std::span<const float> hidden_row(llama_context* context, int index, int width) {
    const float* row = llama_get_embeddings_nextn_ith(context, index);
    if (row == nullptr) throw Error("the engine gave no hidden state");
    return {row, static_cast<std::size_t>(width)};
}

}  // namespace

bool MtpHead::is_supported() {
    return is_exported(llama_set_embeddings_nextn) && is_exported(llama_get_embeddings_nextn_ith);
}

MtpHead::MtpHead(const Model& model, const ContextSettings& settings, const ContextHandle& target)
    : target_(target.get()),
      handle_(model, settings, target, shortcut_),
      spare_(settings.sequences),
      width_(llama_model_n_embd_out(model.handle())),
      vocabulary_size_(model.vocabulary().size()),
      tracks_(settings.sequences, Track{.hidden = std::vector<float>(width_)}) {
    if (handle_.has_checkpoints()) throw Error("the MTP head has state beyond its KV");
    llama_set_embeddings_nextn(target_, true, false);
    llama_set_embeddings_nextn(handle_.get(), true, true);
}

void MtpHead::follow(int sequence, TokenSpan tokens, int first) {
    Track& track = tracks_[sequence];
    track.backlog.insert(track.backlog.end(), tokens.begin(), tokens.end());
    for (int i = 0; i < count(tokens); ++i) {
        const std::span<const float> row = hidden_row(target_, first + i, width_);
        track.hidden.insert(track.hidden.end(), row.begin(), row.end());
    }
}

void MtpHead::add(int sequence, int position, Token token, std::span<const float> hidden, bool wants_logits) {
    const int index = handle_.add(sequence, position, token, wants_logits);
    llama_batch_ext_set_embd_state(handle_.batch(), index, {hidden.data(), 1, hidden.size()});
}

// A failure leaves the backlogs as they were.
void MtpHead::submit(bool needs_output) {
    shortcut_.prepare(needs_output);
    try {
        handle_.submit();
    } catch (...) {
        for (int sequence = 0; sequence < count(tracks_); ++sequence) cut(sequence, tracks_[sequence].computed);
        throw;
    }
}

void MtpHead::settle(int sequence, int size) {
    Track& track = tracks_[sequence];
    track.computed += size;
    track.backlog.erase(track.backlog.begin(), track.backlog.begin() + size);
    track.hidden.erase(track.hidden.begin(), track.hidden.begin() + (static_cast<std::ptrdiff_t>(size) * width_));
}

void MtpHead::cut(int sequence, int length) {
    handle_.remove(sequence, length);
    if (sequence < spare_) tracks_[sequence].drafted = 0;
}

void MtpHead::catch_up(std::span<const int> sequences) {
    for (;;) {
        std::vector<int> sizes;
        int room = handle_.batch_size();
        for (const int sequence : sequences) {
            const Track& track = tracks_[sequence];
            room -= sizes.emplace_back(std::min(room, count(track.backlog)));
            std::span<const float> hidden = track.hidden;
            for (int i = 0; i < sizes.back(); ++i, hidden = hidden.subspan(width_))
                add(sequence, track.computed + i, track.backlog[i], hidden.first(width_), false);
        }
        if (room == handle_.batch_size()) return;
        submit(false);
        for (int i = 0; i < count(sequences); ++i) settle(sequences[i], sizes[i]);
    }
}

void MtpHead::catch_up_where_long() {
    for (int sequence = 0; sequence < count(tracks_); ++sequence) {
        if (count(tracks_[sequence].backlog) >= kLongBacklog) catch_up(sequence);
    }
}

std::vector<std::span<const float>> MtpHead::draft(std::span<const Proposal> proposals) {
    // The backlog needs its own call: for the outputs, libllama returns the hidden states of a batch's first tokens.
    std::vector<int> sequences;
    std::ranges::transform(proposals, std::back_inserter(sequences), &Proposal::sequence);
    catch_up(sequences);
    for (const auto& [sequence, token] : proposals) {
        const Track& track = tracks_[sequence];
        add(sequence, track.computed + track.drafted, token, track.drafted > 0 ? track.draft_hidden : track.hidden,
            true);
    }
    submit(true);

    std::vector<std::span<const float>> logits;
    for (int i = 0; i < count(proposals); ++i) {
        Track& track = tracks_[proposals[i].sequence];
        ++track.drafted;
        const std::span<const float> row = hidden_row(handle_.get(), i, width_);
        track.draft_hidden.assign(row.begin(), row.end());
        logits.push_back(handle_.logits(i, vocabulary_size_));
    }
    return logits;
}

void MtpHead::drop_drafts() {
    for (int sequence = 0; sequence < count(tracks_); ++sequence) {
        if (tracks_[sequence].drafted > 0) cut(sequence, tracks_[sequence].computed);
    }
}

std::span<const std::byte> MtpHead::pending(int sequence) const {
    return std::as_bytes(std::span(tracks_[sequence].hidden).last(width_));
}

void MtpHead::borrow(int sequence, int donor, int length) {
    if (length > tracks_[donor].computed) catch_up(donor);
    cut(sequence, donor == sequence ? length : 0);
    if (donor != sequence) handle_.share(donor, sequence, 0, length);
    tracks_[sequence] = {.computed = length, .hidden = std::vector<float>(width_)};
}

void MtpHead::append_block(int sequence, int from, int to, std::span<const std::byte> saved) {
    tracks_[sequence].computed = to;
    if (saved.empty()) {
        if (!std::exchange(has_met_gap_, true))
            spdlog::info(
                "state that was stored without the MTP head gives poorer drafts; `reprise cache clear` renews it");
        return;
    }
    try {
        handle_.load(spare_, saved, Part::all);
    } catch (...) {
        cut(spare_, 0);
        throw;
    }
    handle_.share(spare_, sequence, from, to);
    cut(spare_, 0);
}

void MtpHead::resume(int sequence, int length, std::span<const std::byte> saved_pending) {
    // libllama may refuse a token that does not follow the last position, but never one in an empty sequence.
    if (handle_.length(sequence) != length) cut(sequence, 0);
    std::vector<float>& hidden = tracks_[sequence].hidden;
    if (saved_pending.size() == pending(sequence).size())
        std::memcpy(hidden.data(), saved_pending.data(), saved_pending.size());
}

std::size_t MtpHead::kv_bytes(int sequence, int from, int to) {
    hold_kv(spare_, sequence, from, to);
    const std::size_t size = handle_.state_size(spare_, Part::all);
    cut(spare_, 0);
    return size;
}

void MtpHead::hold_kv(int spare, int source, int from, int to) {
    if (source < spare_ && to > tracks_[source].computed) catch_up(source);
    handle_.share(source, spare, from, to);
}

std::size_t MtpHead::save_kv(int source, int from, int to, std::span<std::byte> out) {
    hold_kv(spare_, source, from, to);
    const std::size_t size = handle_.save(spare_, out, Part::all);
    cut(spare_, 0);
    if (size == 0) throw Error("cannot save the MTP head's KV");
    return size;
}

}  // namespace reprise::engine
