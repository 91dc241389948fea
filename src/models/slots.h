#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "base/scope.h"
#include "scheduler/request.h"

namespace reprise::models {

// llama-server's slots, for clients that save and restore them. Here a slot only names the last conversation that it
// was given: it holds no state, and decides nothing. Threads may share it.
class Slots {
public:
    struct Slot {
        Scope scope;
        Tokens tokens;
        int requests = 0;  // In progress.
        std::uint64_t turn = 0;
        scheduler::Report last;
    };

    struct Ticket {
        int slot = 0;
        std::uint64_t turn = 0;
    };

    explicit Slots(int size) : slots_(size) {}

    // Numbers wrap around, as in llama-server.
    Ticket take(const Path& prompt, std::optional<int> wanted);
    void give_back(const Ticket& ticket, TokenSpan reply, const scheduler::Report& report);

    // To one scope, the slots of others look empty and idle.
    Slot get(int slot, const Scope& scope) const;
    void set(int slot, const Scope& scope, Tokens tokens);
    int size() const { return count(slots_); }

private:
    int choose(const Path& prompt) const;

    mutable std::mutex mutex_;  // Guards all below.
    std::vector<Slot> slots_;
    std::uint64_t turns_ = 0;
};

}  // namespace reprise::models
