// One prompt's whole state in a file that the user names.
#pragma once

#include <filesystem>
#include <optional>

#include "scheduler/sequences.h"

namespace reprise::scheduler {

// What an errand may use, between two engine calls.
struct Workshop {
    engine::Context& context;
    Sequences& sequences;
    int reserved_cells = 0;
};

struct SnapshotPlace {
    std::filesystem::path file;
    std::string identity;  // Of the model. A file opens only with the one, and the scope, that it was saved with.
    Scope scope;
};

struct Snapshot {
    Tokens tokens;
    std::size_t bytes = 0;
};

// These return nothing while there is no room for a sequence.
// Saves as much of `tokens` as the cache can resume from.
std::optional<Snapshot> save_snapshot(const Workshop& workshop, const SnapshotPlace& place, Tokens tokens);
// Puts the state in the cache. Throws InvalidInput, which says what is wrong with the file.
std::optional<Snapshot> load_snapshot(const Workshop& workshop, const SnapshotPlace& place);

}  // namespace reprise::scheduler
