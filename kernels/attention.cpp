// Splits flash attention among the threads. Query heads that share a KV head are computed together.
#include <ggml-impl.h>

#include <algorithm>
#include <cmath>

#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

// Up to kTileRows rows that share their keys and values.
struct Tile {
    Index stream;
    Index shared_head;
    Index first_row;
    Index rows;
};

class Attention {
public:
    Attention(const ggml_tensor& node, const Routines& routines)
        : node_(&node),
          queries_(node.src[0]),
          keys_(node.src[1]),
          values_(node.src[2]),
          sharing_(queries_->ne[2] / keys_->ne[2]),
          rows_(sharing_ * queries_->ne[1]),
          tiles_(divide_up(rows_, kTileRows) * keys_->ne[2] * queries_->ne[3]),
          attend_(rows_ <= kFewRows ? routines.attend_by_quads : routines.attend_by_strips) {
        // With few tiles, threads split a tile's KV cells. The split ignores the thread count, so the result does too.
        constexpr Index kEnoughPieces = 64;
        constexpr Index kMinCells = 256;
        parts_ = std::max<Index>(1, std::min(kEnoughPieces / tiles_, keys_->ne[1] / kMinCells));
    }

    bool has_parts() const { return parts_ > 1; }
    std::size_t partial_bytes() const { return ggml_nrows(node_) * parts_ * partial_size() * sizeof(float); }

    void attend(const Worker& worker, float* partials) const {
        worker.share(tiles_ * parts_, [&](Index piece) {
            const Tile tile = tile_at(piece / parts_);
            const Index part = piece % parts_;
            Attended space;
            attend_(part_of(tile, part), space);
            for (Index row = 0; row < tile.rows; ++row) {
                const float* gathered = &space.gathered[row * node_->ne[0]];
                if (!has_parts()) {
                    finish(result_row(tile, row), space.softmaxes[row], gathered);
                    continue;
                }
                float* partial = partials + (((result_row(tile, row) * parts_) + part) * partial_size());
                partial[0] = space.softmaxes[row].peak;
                partial[1] = space.softmaxes[row].weight;
                std::copy_n(gathered, node_->ne[0], partial + 2);
            }
        });
    }

    void join(const Worker& worker, const float* partials) const {
        constexpr float kNegligible = 1e-20F;  // Keeps slow subnormal numbers out of the sums.
        worker.share(ggml_nrows(node_), [&](Index row) {
            const auto partial = [&](Index part) { return partials + (((row * parts_) + part) * partial_size()); };
            RunningSoftmax softmax;
            for (Index part = 0; part < parts_; ++part) softmax.peak = std::max(softmax.peak, partial(part)[0]);
            std::array<float, kLargestHead> gathered{};
            for (Index part = 0; part < parts_; ++part) {
                const float shrink = std::exp(partial(part)[0] - softmax.peak);
                if (shrink < kNegligible) continue;
                const float* values = partial(part) + 2;
                softmax.weight += shrink * partial(part)[1];
                for (Index i = 0; i < node_->ne[0]; ++i) gathered[i] += shrink * values[i];
            }
            finish(row, softmax, gathered.data());
        });
    }

private:
    Index partial_size() const { return 2 + node_->ne[0]; }
    Index token_of(const Tile& tile, Index row) const { return (tile.first_row + row) / sharing_; }
    Index head_of(const Tile& tile, Index row) const {
        return (tile.shared_head * sharing_) + ((tile.first_row + row) % sharing_);
    }
    Index result_row(const Tile& tile, Index row) const {
        return (((tile.stream * node_->ne[2]) + token_of(tile, row)) * node_->ne[1]) + head_of(tile, row);
    }

    // The last tokens attend to the most cells, so their tiles go first to balance the threads.
    Tile tile_at(Index number) const {
        const Index heads = keys_->ne[2] * queries_->ne[3];
        const Index first_row = (tiles_ - 1 - number) / heads * kTileRows;
        return {.stream = number % heads / keys_->ne[2],
                .shared_head = number % keys_->ne[2],
                .first_row = first_row,
                .rows = std::min(kTileRows, rows_ - first_row)};
    }

    AttentionTile part_of(const Tile& tile, Index part) const {
        const auto cells = [&](const ggml_tensor& cache) -> Cells {
            return {.type = cache.type,
                    .first = row_of<std::byte>(cache, 0, tile.shared_head, tile.stream / (node_->ne[3] / cache.ne[3])),
                    .stride = static_cast<Index>(cache.nb[1]),
                    .size = cache.ne[0]};
        };
        const Index blocks = keys_->ne[1] / kCells;
        AttentionTile result{.keys = cells(*keys_),
                             .values = cells(*values_),
                             .first_cell = blocks * part / parts_ * kCells,
                             .end_cell = blocks * (part + 1) / parts_ * kCells,
                             .rows = tile.rows,
                             .scale = ggml_get_op_params_f32(node_, 0)};
        const ggml_tensor& mask = *node_->src[3];
        for (Index row = 0; row < tile.rows; ++row) {
            const Index token = token_of(tile, row);
            const Index head = head_of(tile, row);
            result.queries[row] = row_of(*queries_, token, head, tile.stream);
            result.masks[row] = row_of<std::byte>(mask, token, head % mask.ne[2], tile.stream % mask.ne[3]);
        }
        return result;
    }

    // A head's sink is a score without a value.
    void finish(Index row, const RunningSoftmax& softmax, const float* gathered) const {
        const ggml_tensor* sinks = node_->src[4];
        const float sunk = sinks == nullptr ? 0 : std::exp(row_of(*sinks, 0)[row % node_->ne[1]] - softmax.peak);
        const float scale = softmax.weight == 0 ? 0 : 1 / (softmax.weight + sunk);
        std::transform(gathered, gathered + node_->ne[0], nth_row(*node_, row),
                       [&](float value) { return value * scale; });
    }

    const ggml_tensor* node_;
    const ggml_tensor* queries_;
    const ggml_tensor* keys_;
    const ggml_tensor* values_;
    Index sharing_;  // Query heads for each KV head.
    Index rows_;     // Query rows for each KV head.
    Index tiles_;
    Attend attend_;
    Index parts_ = 1;
};

bool fits(const ggml_tensor& node) {
    const auto is_cache = [](const ggml_tensor& cache) {
        const bool is_read =
            cache.type == GGML_TYPE_F16 || cache.type == GGML_TYPE_Q8_0 || cache.type == GGML_TYPE_Q4_0;
        return is_read && has_rows_of(cache, cache.type) && cache.ne[0] % kMaxLanes == 0 &&
               cache.ne[0] <= kLargestHead && cache.ne[1] % kCells == 0;
    };
    const bool has_slopes = ggml_get_op_params_f32(&node, 1) != 0;
    const bool has_cap = ggml_get_op_params_f32(&node, 2) != 0;
    return !has_slopes && !has_cap && has_rows_of(*node.src[0], GGML_TYPE_F32) && is_cache(*node.src[1]) &&
           is_cache(*node.src[2]) && node.src[1]->ne[2] == node.src[2]->ne[2] && node.src[3] != nullptr &&
           has_rows_of(*node.src[3], GGML_TYPE_F16);
}

}  // namespace

bool plan_attention(Plan& plan, const ggml_tensor& node) {
    if (!fits(node) || plan.is_faster_in_ggml(node)) return false;
    const Attention attention(node, plan.routines());
    const Scratch& partials = plan.partial_results;
    plan.add([attention, &partials](const Worker& worker) { attention.attend(worker, partials.as<float>()); });
    if (!attention.has_parts()) return true;
    plan.partial_results.reserve(attention.partial_bytes());
    plan.add([attention, &partials](const Worker& worker) { attention.join(worker, partials.as<float>()); });
    return true;
}

}  // namespace reprise::kernels
