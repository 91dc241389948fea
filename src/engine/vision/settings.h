#pragma once

#include <filesystem>
#include <string>

namespace reprise::engine {

// The network that turns images into what the model reads.
struct ProjectorSettings {
    std::filesystem::path path;  // Empty: the model takes no images.
    bool offloads = true;
    std::string device;   // Empty: the first GPU, if it offloads.
    int min_tokens = -1;  // Of one image, where its size decides. Negative: as the file says.
    int max_tokens = -1;
};

}  // namespace reprise::engine
