// What a GGUF file says of its model, read without loading the weights.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "engine/settings.h"

namespace reprise::engine {

struct ModelFile {
    std::map<std::string, MetadataValue> metadata;  // Arrays are left out.
    std::map<std::string, std::vector<int>>
        lists;                 // The short arrays of integers, such as those with one for each layer.
    std::string tensor_names;  // Each is on a line of its own.
    std::string weight_type;
    std::uint64_t parameters = 0;
    std::uint64_t bytes = 0;  // Of all parts of a split model.
    std::string stamp;        // It changes when a file is written.

    // Empty if the file is missing or no GGUF. A file is read again only if it has changed. Thread-safe.
    static std::shared_ptr<const ModelFile> read(const std::filesystem::path& path);

    // Empty if the key is missing.
    std::string text(const std::string& key) const;
    // A single integer counts as a list of one.
    std::vector<int> list(const std::string& key) const;
    // Whether some tensor has that part in its name.
    bool has_tensor(std::string_view part) const { return tensor_names.find(part) != std::string::npos; }
    std::string architecture() const { return text("general.architecture"); }
    std::optional<int> trained_context() const { return as_number<int>(text(architecture() + ".context_length")); }
};

}  // namespace reprise::engine
