#include "base/gguf_name.h"

#include <fmt/format.h>

#include <regex>

namespace reprise {

GgufName::GgufName(const std::string& path) : stem(path.substr(0, path.rfind(kGgufEnding))) {
    static const std::regex kNumbers(R"(-(\d{5})-of-(\d{5})\.gguf$)");
    std::smatch found;
    if (!std::regex_search(path, found, kNumbers)) return;
    stem = found.prefix();
    part = std::stoi(found[1]);
    parts = std::stoi(found[2]);
}

std::vector<std::string> parts_of(const std::string& path) {
    const GgufName name(path);
    if (name.parts <= 1) return {path};
    std::vector<std::string> all;
    for (int part = 1; part <= name.parts; ++part)
        all.push_back(fmt::format("{}-{:05}-of-{:05}{}", name.stem, part, name.parts, kGgufEnding));
    return all;
}

}  // namespace reprise
