#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise {

inline constexpr std::string_view kGgufEnding = ".gguf";

// A path read as STEM-00002-of-00003.gguf, which is a part of a split model, or as STEM.gguf.
struct GgufName {
    explicit GgufName(const std::string& path);

    std::string stem;
    int part = 1;
    int parts = 1;
};

// All parts of a split model, in order, or just `path`. The engine finds them by these names.
std::vector<std::string> parts_of(const std::string& path);

}  // namespace reprise
