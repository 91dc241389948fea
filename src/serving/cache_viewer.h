#pragma once

#include <string>
#include <vector>

#include "base/lru.h"
#include "explain/run_labels.h"
#include "serving/served_model.h"
#include "serving/stored_files.h"

namespace reprise::serving {

// Shows what a model's cache holds, and what it did with the latest requests. It outlives the model's loads, and
// never causes one. Thread-safe.
class CacheViewer {
public:
    struct View {
        cache::TreeSnapshot snapshot;
        ModelRunner::Use ram;
        DiskUse disk;
    };

    // The settings are not owned.
    explicit CacheViewer(const Settings& settings) : files_(settings) {}

    explain::RecordStore& records() { return records_; }
    StoredFiles& files() { return files_; }

    // For both of these, `model` is null while it is not loaded.
    View view(const ServedModel* model, const Scope& scope);
    // Returns a name for each run, which is empty but for a leaf that no record accounts for. Without the model's
    // vocabulary, only the names that were read before are known.
    std::vector<std::string> name_leaves(const ServedModel* model, const cache::TreeSnapshot& snapshot,
                                         std::span<const explain::RunLabel> labels);

private:
    static constexpr std::size_t kBytesOfNames = std::size_t{2} << 20U;

    explain::RecordStore records_;
    StoredFiles files_;
    Lru<std::string> names_{kBytesOfNames};  // By RunLabel::unknown_path.
};

}  // namespace reprise::serving
