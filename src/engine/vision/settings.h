#pragma once

#include <filesystem>
#include <string>

namespace reprise::engine {

// The projector (--mmproj) turns images into input embeddings.
struct ProjectorSettings {
    std::filesystem::path path;  // Empty: the model takes no images.
    bool offloads = true;
    std::string device;   // Empty: the first GPU, if it offloads.
    int min_tokens = -1;  // Bounds on an image's tokens, where they depend on its size. Negative: the file's.
    int max_tokens = -1;
};

}  // namespace reprise::engine
