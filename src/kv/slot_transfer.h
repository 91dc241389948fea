// Exports one prompt's whole state to a slot file that the user names, and imports it again.
//
// Call these from any thread but the engine's. That one only copies a few records between its calls, and a thread of
// the transfer's own reads or writes the file.
#pragma once

#include <filesystem>

#include "kv/control_task.h"

namespace reprise::kv {

struct SlotFile {
    std::filesystem::path path;
    std::string identity;  // A file opens only with the model and the scope that it was saved with.
    Scope scope;
    StateShape shape;
    int usable_cells = 0;
};

struct SlotContents {
    Tokens tokens;
    std::size_t bytes = 0;
};

// Saves as much of `tokens` as the cache can resume from.
SlotContents export_slot(const SubmitTask& submit, const SlotFile& slot, Tokens tokens);
// Puts the file's state in the cache. Throws InvalidInput, which says what is wrong with the file.
SlotContents import_slot(const SubmitTask& submit, const SlotFile& slot);

}  // namespace reprise::kv
