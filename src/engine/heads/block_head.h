#pragma once

#include "engine/heads/block_format.h"
#include "engine/heads/cached_head.h"

namespace reprise::engine {

// A DFlash or DSpark drafter. Its KV at a position comes from the inputs of some of the model's layers there. It drafts
// a whole block in one call, from the next token followed by mask tokens.
//
// The first call of draft() computes the blocks, and later calls hand out their rows. A sequence that was not in the
// first call, or for which the batch had no room, gets no drafts.
class BlockHead : public CachedHead {
public:
    BlockHead(const Model& model, const ContextSettings& settings, const ContextHandle& target);

    Rows draft(std::span<const Proposal> proposals) override;

private:
    // The rows [next, end) of the last batch are a sequence's remaining drafts.
    struct Block {
        int next = 0;
        int end = 0;
        std::vector<float> candidates;  // With a selector: the tokens among which the last row chose.
        std::vector<float> logits;      // With a selector: their scores, and minus infinity for all other tokens.
    };

    void follow(int sequence, TokenSpan tokens, int first) override;
    void add_input(int sequence, int position, const Input& input) override;
    void compute_blocks(std::span<const Proposal> proposals);
    std::span<const float> next_row(const Proposal& proposal);
    std::span<const float> select(Block& block, Token previous) const;

    BlockFormat format_;
    int model_width_;
    std::vector<Block> blocks_;
};

}  // namespace reprise::engine
