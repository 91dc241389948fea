// What a cache folder holds for each model, under the names that people know the models by.
#pragma once

#include <optional>
#include <ostream>

#include "store/layout.h"

namespace reprise::cli {

// The state of one model under one set of settings.
struct StoredModel {
    std::filesystem::path folder;
    std::string about;              // Empty if it is missing or damaged.
    std::filesystem::path weights;  // The first file that `about` names.
    std::string name;               // Only folders with the same weights share it.
    std::vector<store::File> files;
};

// The text that a model's folder is named after. Nothing if its file is missing or damaged.
std::optional<std::string> about_folder(const store::Layout& layout, const std::filesystem::path& folder);

// `word` is a name or an ID in the list, a name of `reprise models`, or a model's file. Throws InvalidInput if nothing
// is stored for it.
std::vector<StoredModel> stored_models_called(const store::Layout& layout, const std::string& word);

// These put the most recently used first.
void print_cache(const store::Layout& layout, std::ostream& out);
void print_cache_as_json(const store::Layout& layout, std::ostream& out);

}  // namespace reprise::cli
