#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/token.h"
#include "cache/marks.h"

namespace reprise::cache {

// Saved state for the positions [from, to). Its bytes count against the budget from before they are copied until the
// last reference goes.
struct Blob {
    int from = 0;
    int to = 0;
    std::size_t bytes = 0;
    bool in_use = false;            // A restore is about to read it, so evicting it would free nothing.
    std::shared_ptr<void> content;  // Opaque to the cache. Null until it is copied.
};
using BlobRef = std::shared_ptr<Blob>;

// Counts requests.
using Tick = std::uint64_t;

struct Checkpoint {
    std::vector<BlobRef> parts;  // Neighbouring checkpoints share the window rows that they have in common.
    double chance = 0;
    bool lasting = false;
    Tick last_used = 0;
};

// A run of tokens in the prefix tree.
struct Node {
    Node* parent = nullptr;
    std::map<Token, Node*> children;  // By their first token.
    int start = 0;
    Tokens tokens;

    int live = 0;                          // The engine sequences that hold its rows.
    BlobRef span;                          // Covers at least the node; its neighbours may share it.
    std::optional<Checkpoint> checkpoint;  // At end().
    bool lost_checkpoint = false;

    Tick last_used = 0;
    bool in_conversation = false;  // Rather than only in one-off requests.

    int end() const { return start + count(tokens); }
    bool has_rows() const { return live > 0 || span != nullptr; }
};

}  // namespace reprise::cache
