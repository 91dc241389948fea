// llama-server's INI file of models.
#pragma once

#include "cli/uses.h"

namespace reprise::cli {

struct Preset {
    struct Section {
        std::string name;
        Uses uses;
    };

    Uses shared;                  // Those of [*].
    std::vector<Section> models;  // In the file's order.
};

// Throws InvalidInput, which names the file, the section and the key.
Preset read_preset(const std::filesystem::path& path, std::vector<std::string>& notices);

}  // namespace reprise::cli
