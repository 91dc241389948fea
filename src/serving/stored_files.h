#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "base/mutex.h"
#include "cache/tree_snapshot.h"
#include "serving/loaded_model.h"
#include "store/layout.h"

namespace reprise::serving {

// In bytes, of all scopes.
struct DiskUse {
    std::size_t used = 0;  // By all models, which share the budget.
    std::size_t own = 0;   // By this model.
    std::size_t budget = 0;
};

// Reads what the cache folder holds for a model, loaded or not. It changes no file. Thread-safe.
class StoredFiles {
public:
    // The settings are not owned. They are first read when something is asked.
    explicit StoredFiles(const Settings& settings) : settings_(settings) {}

    // Only a load tells for certain which folder is the model's. Until then, it is that of the file's last run.
    void note_load(const LoadedModel& model);

    DiskUse use();
    std::size_t own_bytes();
    // The scope's prompts, as a load would find them.
    cache::TreeSnapshot snapshot(const Scope& scope);

private:
    struct Place {
        std::filesystem::path folder;  // Empty if the model has none.
        std::size_t budget = 0;        // Zero if the disk tier is off.
    };

    Place place();
    Place guess_place() const;

    const Settings& settings_;
    Mutex mutex_;
    std::optional<Place> place_ GUARDED_BY(mutex_);
    // A file never changes, so its header is read once. It is null for a file that cannot be used.
    std::map<std::filesystem::path, std::shared_ptr<const store::FileHeader>> headers_ GUARDED_BY(mutex_);
};

}  // namespace reprise::serving
