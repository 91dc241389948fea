#include "engine/heads/block_head.h"

#include <llama.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/runtime.h"
#include "engine/undeclared.h"

namespace reprise::engine {

BlockHead::BlockHead(const Model& model, const ContextSettings& settings, const ContextHandle& target)
    : CachedHead(model, settings, target),
      format_(BlockFormat::of(model, settings)),
      model_width_(model.facts().width),
      blocks_(settings.sequences) {
    if (!is_exported(llama_set_embeddings_layer_inp) || !is_exported(llama_get_embeddings_layer_inp))
        throw Error("this llama.cpp does not give out the inputs of a model's layers");
    for (const int layer : format_.layers) llama_set_embeddings_layer_inp(target.get(), layer, true);
    // A selector's scores come out in place of the hidden states.
    if (format_.candidates > 0) llama_set_embeddings_nextn(handle().get(), true, false);
}

void BlockHead::follow(int sequence, TokenSpan tokens, int first) {
    if (tokens.empty()) return;
    std::vector<const float*> layers(format_.layers.size());
    std::ranges::transform(format_.layers, layers.begin(),
                           [&](int layer) { return llama_get_embeddings_layer_inp(target(), layer); });
    for (std::ptrdiff_t index = first; index < first + count(tokens); ++index) {
        std::vector<float>& hidden = track_of(sequence).backlog.emplace_back().hidden;
        hidden.reserve(layers.size() * model_width_);
        for (const float* rows : layers)
            hidden.insert(hidden.end(), rows + (index * model_width_), rows + ((index + 1) * model_width_));
    }
}

void BlockHead::add_input(int sequence, int position, const Input& input) {
    const int index =
        llama_batch_ext_add_embd(handle().batch(), sequence, {input.hidden.data(), 1, input.hidden.size()});
    if (index < 0) {
        llama_batch_ext_clear(handle().batch());
        throw Error("the draft head refused the model's hidden states");
    }
    // A head with M-RoPE reads four numbers, and any other only the first.
    llama_batch_ext_set_pos(handle().batch(), index, std::array{position, position, position, 0}.data());
}

void BlockHead::compute_blocks(std::span<const Proposal> proposals) {
    const int size = format_.tokens();
    proposals = proposals.first(std::min(count(proposals), handle().batch_size() / size));
    catch_up(proposals);
    for (Block& block : blocks_) block.next = block.end = 0;
    for (const auto& [sequence, token] : proposals) {
        Track& track = track_of(sequence);
        Block& block = blocks_[sequence];
        for (; track.drafted < size; ++track.drafted) {
            block.end = 1 + handle().add(sequence, track.computed + track.drafted,
                                         track.drafted == 0 ? token : format_.mask, format_.candidates == 0);
        }
        block.next = block.end - format_.drafts;
    }
    submit(true);
}

// A DFlash 2 row has some candidate tokens, and then their scores after each candidate of the row before.
std::span<const float> BlockHead::select(Block& block, Token previous) const {
    const std::size_t size = format_.candidates;
    const std::span<const float> row = hidden_row(handle().get(), block.next);
    const bool is_first = block.end - block.next == format_.drafts;
    const std::size_t chosen =
        is_first ? 0 : std::ranges::find(block.candidates, static_cast<float>(previous)) - block.candidates.begin();
    const std::span<const float> scores = row.subspan(size * (1 + (chosen < size ? chosen : 0)), size);

    block.candidates.assign(row.begin(), row.begin() + format_.candidates);
    block.logits.assign(vocabulary_size(), -INFINITY);
    for (std::size_t i = 0; i < size; ++i) {
        if (row[i] >= 0 && row[i] < static_cast<float>(vocabulary_size()))
            block.logits[static_cast<std::size_t>(row[i])] = scores[i];
    }
    return block.logits;
}

std::span<const float> BlockHead::next_row(const Proposal& proposal) {
    Block& block = blocks_[proposal.sequence];
    if (block.next == block.end) return {};
    const std::span<const float> row =
        format_.candidates > 0 ? select(block, proposal.token) : handle().logits(block.next, vocabulary_size());
    ++block.next;
    return row;
}

DraftHead::Rows BlockHead::draft(std::span<const Proposal> proposals) {
    bool has_blocks = false;
    for (int sequence = 0; sequence < count(blocks_); ++sequence)
        has_blocks = has_blocks || track_of(sequence).drafted > 0;
    if (!has_blocks) compute_blocks(proposals);
    Rows logits;
    for (const Proposal& proposal : proposals) logits.push_back(next_row(proposal));
    return logits;
}

}  // namespace reprise::engine
