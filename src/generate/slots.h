#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "scheduler/request.h"
#include "types/scope.h"

namespace reprise::generate {

// Emulates llama-server's slots, for clients that save and restore them. A slot only records the tokens of its last
// conversation: it holds no KV, and does not affect scheduling. Each scope has its own slots. Thread-safe.
class Slots {
public:
    struct Slot {
        Tokens tokens;
        int requests = 0;  // In progress.
        std::uint64_t turn = 0;
        scheduler::Report last;
    };

    struct Ticket {
        Scope scope;
        int slot = 0;
        std::optional<std::uint64_t> turn;
    };

    explicit Slots(int size) : size_(size) {}

    // Numbers wrap around, as in llama-server. Without `is_cached`, the slot is busy but keeps its old tokens.
    Ticket take(const Path& prompt, std::optional<int> wanted, bool is_cached);
    void give_back(const Ticket& ticket, TokenSpan reply, const scheduler::Report& report);

    Slot get(int slot, const Scope& scope) const;
    void set(int slot, const Scope& scope, Tokens tokens);
    int size() const { return size_; }

private:
    struct Table {
        std::vector<Slot> slots;
        std::uint64_t turns = 0;
        std::uint64_t used = 0;

        int choose(TokenSpan prompt) const;
    };

    Table& table_of(const Scope& scope) REQUIRES(mutex_);
    void drop_a_table() REQUIRES(mutex_);

    int size_;
    mutable Mutex mutex_;
    std::map<Scope, Table> tables_ GUARDED_BY(mutex_);
    std::uint64_t uses_ GUARDED_BY(mutex_) = 0;
};

}  // namespace reprise::generate
