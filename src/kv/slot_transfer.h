// One prompt's whole state in a file that the user names.
#pragma once

#include <filesystem>
#include <optional>

#include "kv/kv_manager.h"

namespace reprise::kv {

// What an errand may use, between two engine calls.
struct EngineAccess {
    engine::Context& context;
    KvManager& kv;
    int reserved_cells = 0;
};

struct SlotFile {
    std::filesystem::path file;
    std::string identity;  // Of the model. A file opens only with the one, and the scope, that it was saved with.
    Scope scope;
};

struct SlotContents {
    Tokens tokens;
    std::size_t bytes = 0;
};

// These return nothing while there is no room for a sequence.
// Saves as much of `tokens` as the cache can resume from.
std::optional<SlotContents> export_slot(const EngineAccess& access, const SlotFile& place, Tokens tokens);
// Puts the state in the cache. Throws InvalidInput, which says what is wrong with the file.
std::optional<SlotContents> import_slot(const EngineAccess& access, const SlotFile& place);

}  // namespace reprise::kv
