// Made-up images, which the engine reads as it reads a projector's.
#pragma once

#include <llama.h>

#include <random>

#include "engine/model.h"
#include "types/media.h"

namespace reprise::testing {

class Album {
public:
    explicit Album(const engine::Model& model) {
        const llama_rope_type rope = llama_model_rope_type(model.handle());
        const bool shares_positions = rope == LLAMA_ROPE_TYPE_MROPE || rope == LLAMA_ROPE_TYPE_IMROPE;
        std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests are seeded
        std::normal_distribution<float> noise;
        // Two have one size, and one takes more than an engine call.
        for (const auto& [columns, rows] : {std::pair(3, 2), {5, 8}, {5, 8}, {14, 10}}) {
            const int cells = columns * rows;
            const auto tile = std::make_shared<EncodedTile>();
            tile->is_causal = shares_positions || cells > 64;
            tile->rows.resize(static_cast<std::size_t>(cells) * llama_model_n_embd_inp(model.handle()));
            for (float& value : tile->rows) value = noise(random);
            for (int i = 0; i < cells; ++i)
                tile->places.push_back(shares_positions ? EncodedTile::Place{0, i / columns, i % columns}
                                                        : EncodedTile::Place{i});

            // Their first cells are equal, as someone could arrange.
            const Digest digest = "same" + digest_of({std::to_string(images.size())});
            images.push_back(cells_of_tile(digest, cells, shares_positions ? std::max(columns, rows) : cells));
            tiles[key_of_first(images.back())] = [encoded = std::shared_ptr<const EncodedTile>(tile)] {
                return encoded;
            };
        }
    }

    std::vector<Tokens> images;
    Tiles tiles;
};

}  // namespace reprise::testing
