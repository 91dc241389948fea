// What saved state depends on, besides the tokens. State is reused only under an equal identity.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/model.h"

namespace reprise::engine {

// A model's files, and a stamp that changes when any of them is written. Taking it reads only a few blocks.
struct Weights {
    std::vector<std::filesystem::path> files;
    std::string stamp;

    // Includes the other parts of a split model.
    static Weights of(const std::filesystem::path& model);
    // The weights that an Identity::text names.
    static Weights named_in(const std::string& identity);

    bool unchanged() const;
    // A digest of the files' sizes and sampled blocks. Unlike the stamp, it stays the same when they are moved.
    std::string sampled_content() const;
};

struct Identity {
    Weights weights;
    std::string text;  // A "name: value" on each line.

    static Identity of(const Weights& weights, const Model& model, const ContextSettings& settings, int context_size);
};

}  // namespace reprise::engine
