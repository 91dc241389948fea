#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise::cli {

struct FoundModel {
    std::string name;
    std::filesystem::path weights;    // The first shard, if there are several.
    std::filesystem::path projector;  // Or empty.
};

// Each GGUF file in the folder, and each folder in it that has one, by name. Throws InvalidInput.
std::vector<FoundModel> find_models(const std::filesystem::path& folder, std::vector<std::string>& notices);

}  // namespace reprise::cli
