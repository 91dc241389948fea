// Flash attention over an f16 KV cache, with f32 sums. Query heads that share a KV head are computed together.
#include <ggml-impl.h>

#include <algorithm>
#include <cmath>

#include "attention_blocks.h"
#include "operations.h"
#include "tensors.h"

namespace reprise::kernels {
namespace {

constexpr Index kTileRows = 64;
constexpr Index kLargestHead = 512;

// Up to kTileRows rows that share their keys and values.
struct Tile {
    Index stream;
    Index shared_head;
    Index first_row;
    Index rows;
};

struct alignas(kCacheLine) Workspace {
    std::array<float, kTileRows * kLargestHead> queries;
    std::array<float, kTileRows * kLargestHead> gathered;
    std::array<std::byte, kCells * kLargestHead * kHalf> block;
    std::array<Scores, kTileRows> scores;
    std::array<RunningSoftmax, kTileRows> softmaxes;
    std::array<const std::byte*, kTileRows> masks;
};

class Attention {
public:
    explicit Attention(const ggml_tensor& node)
        : node_(&node),
          queries_(node.src[0]),
          keys_(node.src[1]),
          values_(node.src[2]),
          sharing_(queries_->ne[2] / keys_->ne[2]),
          rows_(sharing_ * queries_->ne[1]),
          tiles_(divide_up(rows_, kTileRows) * keys_->ne[2] * queries_->ne[3]) {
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
            Workspace space;
            start(tile, space);
            const Index blocks = keys_->ne[1] / kCells;
            for (Index block = blocks * part / parts_; block < blocks * (part + 1) / parts_; ++block)
                visit(tile, block * kCells, space);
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
        worker.share(ggml_nrows(node_), [&](Index row) {
            const auto partial = [&](Index part) { return partials + (((row * parts_) + part) * partial_size()); };
            RunningSoftmax softmax;
            for (Index part = 0; part < parts_; ++part) softmax.peak = std::max(softmax.peak, partial(part)[0]);
            std::array<float, kLargestHead> gathered{};
            for (Index part = 0; part < parts_; ++part) {
                const float shrink = exponential(all(partial(part)[0] - softmax.peak))[0];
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

    // Fills the last quad with copies of the last row.
    void start(const Tile& tile, Workspace& space) const {
        const ggml_tensor& mask = *node_->src[3];
        const float scale = ggml_get_op_params_f32(node_, 0);
        const Index size = queries_->ne[0];
        const Index filled = round_up(tile.rows, kQuad);
        for (Index i = 0; i < filled; ++i) {
            const Index token = token_of(tile, std::min(i, tile.rows - 1));
            const Index head = head_of(tile, std::min(i, tile.rows - 1));
            const float* query = row_of(*queries_, token, head, tile.stream);
            std::transform(query, query + size, &space.queries[i * size], [&](float value) { return value * scale; });
            space.masks[i] = row_of<std::byte>(mask, token, head % mask.ne[2], tile.stream % mask.ne[3]);
        }
        std::fill_n(space.gathered.begin(), filled * node_->ne[0], 0.0F);
    }

    // Cells lie a power of two apart and would evict each other from the CPU's cache, so several quads share a copy.
    Block block_at(const ggml_tensor& cache, const Tile& tile, Index cell, Index quads, Workspace& space) const {
        const Block stored{row_of<std::byte>(cache, cell, tile.shared_head, tile.stream / (node_->ne[3] / cache.ne[3])),
                           static_cast<Index>(cache.nb[1])};
        const Index bytes = cache.ne[0] * kHalf;
        if (quads == 1) {
            for (Index i = 0; i < kCells; ++i) prefetch(stored.first + (i * stored.stride), bytes);
            return stored;
        }
        for (Index i = 0; i < kCells; ++i) {
            for (Index done = 0; done < bytes; done += sizeof(Integers))
                std::memcpy(&space.block[(i * bytes) + done], stored.first + (i * stored.stride) + done,
                            sizeof(Integers));
        }
        return {space.block.data(), bytes};
    }

    void visit(const Tile& tile, Index cell, Workspace& space) const {
        std::array<Index, kTileRows / kQuad> firsts;
        std::size_t count = 0;
        for (Index row = 0; row < tile.rows; row += kQuad) {
            const auto sees = [&](const std::byte* mask) { return sees_any(mask + (cell * kHalf)); };
            if (std::ranges::any_of(std::span(&space.masks[row], kQuad), sees)) firsts[count++] = row;
        }
        if (count == 0) return;
        const std::span quads(firsts.data(), count);
        const Index size = node_->ne[0];

        const Block keys = block_at(*keys_, tile, cell, std::ssize(quads), space);
        for (const Index row : quads)
            score_quad(&space.queries[row * keys_->ne[0]], keys, keys_->ne[0], &space.scores[row]);
        const Block values = block_at(*values_, tile, cell, std::ssize(quads), space);
        for (const Index first : quads) {
            for (Index row = first; row < first + kQuad; ++row) {
                weigh(space.scores[row], space.masks[row] + (cell * kHalf), space.softmaxes[row],
                      std::span(space.gathered).subspan(row * size, size));
            }
        }
        for (const Index row : quads) gather_quad(&space.scores[row], values, size, &space.gathered[row * size]);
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
    Index parts_ = 1;
};

bool fits(const ggml_tensor& node) {
    const auto is_cache = [](const ggml_tensor& cache) {
        return has_rows_of(cache, GGML_TYPE_F16) && cache.ne[0] % (Index{2} * kLanes) == 0 &&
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
    if (!fits(node)) return false;
    const Attention attention(node);
    const Scratch& partials = plan.partial_results;
    plan.add([attention, &partials](const Worker& worker) { attention.attend(worker, partials.as<float>()); });
    if (!attention.has_parts()) return true;
    plan.partial_results.reserve(attention.partial_bytes());
    plan.add([attention, &partials](const Worker& worker) { attention.join(worker, partials.as<float>()); });
    return true;
}

}  // namespace reprise::kernels
