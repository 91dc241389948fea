// Tells to which requests the runs of the prefix tree belong. The tree itself knows only tokens.
#pragma once

#include <span>
#include <vector>

#include "cache/tree_snapshot.h"
#include "explain/record_store.h"

namespace reprise::explain {

struct RunLabel {
    std::vector<const Record*> records;  // Their prompts end in this run.
    // A leaf has this digest of all its path's tokens if no record's prompt ends on that path.
    Digest unknown_path;
};

// The value for Record::prompt_digest.
Digest digest_of_prompt(const Path& prompt);

// Returns a label for each run. They point into `records`.
std::vector<RunLabel> label_runs(const cache::TreeSnapshot& snapshot, const Scope& scope,
                                 std::span<const Record> records);

}  // namespace reprise::explain
