// This instruction set's share of `Routines`.
#pragma once

#include "../routines.h"

namespace reprise::kernels::REPRISE_SET {

extern const Routines kRoutines;

const Multiplier* multiplier(ggml_type type);
void attend_by_quads(const AttentionTile& tile, Attended& attended);
void attend_by_strips(const AttentionTile& tile, Attended& attended);
void compute_row(RowOperation operation, const Row& row);
void advance(const Slab& slab);
void concatenate(const ggml_tensor& node, Index sequence, Index first, Index end);
void convolve(const ggml_tensor& node, Index sequence, Index first, Index end);

}  // namespace reprise::kernels::REPRISE_SET
