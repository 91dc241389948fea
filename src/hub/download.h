// Downloads one file. It appears atomically, and an interrupted download resumes where it stopped.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "hub/web.h"

namespace reprise::hub {

struct Download {
    Url url;
    std::filesystem::path destination;
    std::string name;  // For the log.
    // Known only for a file that cannot change. Any other has its version noted beside it.
    std::optional<std::uint64_t> size;
    std::string sha256;  // Or empty.
};

// Downloads of one destination take turns, also across processes. `is_there` tells whether another has done the work.
void download(const Download& file, const Web& web, const std::function<bool()>& is_there);

// Empty if none is noted.
std::string noted_version(const std::filesystem::path& file);

}  // namespace reprise::hub
