#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hub/web.h"

namespace reprise::hub {

struct ListedFile {
    std::string path;
    std::uint64_t size = 0;
    std::string blob;    // The name of its contents. Empty if the hub hides it, as for a gated repository.
    std::string sha256;  // Empty for a small file that Git holds itself.
};

// Every name in it is safe to use as a path.
struct Listing {
    std::string branch;
    std::string commit;
    std::vector<ListedFile> files;  // Only GGUF files.
};

// Of the main branch, or else the first. Throws Failure or Stopped.
Listing list_repository(const std::string& repository, const Web& web);

}  // namespace reprise::hub
