#pragma once

#include <cstdlib>
#include <string>

namespace reprise {

inline std::string environment(const char* name, const char* otherwise) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it
    return value != nullptr ? value : otherwise;
}

inline constexpr int kUsualSeeds = 4;

inline int test_seeds() { return std::stoi(environment("REPRISE_TEST_SEEDS", std::to_string(kUsualSeeds).c_str())); }

}  // namespace reprise
