#include "generate/slots.h"

#include <algorithm>
#include <tuple>

namespace reprise::generate {
namespace {

constexpr std::size_t kMaxScopes = 128;

}  // namespace

// Picks a free slot that shares a prefix with the prompt, or else the least recently used.
int Slots::Table::choose(TokenSpan prompt) const {
    constexpr int kMinShare = 10;  // A tenth of the prompt.
    const auto rank = [&](const Slot& slot) {
        const int common = common_prefix(prompt, slot.tokens);
        return std::tuple(-slot.requests, common * kMinShare > count(prompt) ? common : 0, turns - slot.turn);
    };
    return static_cast<int>(std::ranges::max_element(slots, {}, rank) - slots.begin());
}

// Evicts the least recently used table, unless it is busy or belongs to local clients.
void Slots::drop_a_table() {
    const auto rank = [](const auto& entry) {
        const auto& [scope, table] = entry;
        const bool is_busy = std::ranges::any_of(table.slots, [](const Slot& slot) { return slot.requests > 0; });
        return std::pair(is_busy || scope.empty(), table.used);
    };
    const auto oldest = std::ranges::min_element(tables_, {}, rank);
    if (!rank(*oldest).first) tables_.erase(oldest);
}

Slots::Table& Slots::table_of(const Scope& scope) {
    if (tables_.size() >= kMaxScopes && !tables_.contains(scope)) drop_a_table();
    Table& table = tables_[scope];
    table.slots.resize(size_);
    table.used = ++uses_;
    return table;
}

Slots::Ticket Slots::take(const Path& prompt, std::optional<int> wanted, bool is_cached) {
    const Lock lock(mutex_);
    Table& table = table_of(prompt.scope);
    const int number = wanted ? *wanted % size_ : table.choose(is_cached ? prompt.tokens : TokenSpan());
    Slot& slot = table.slots[number];
    ++slot.requests;
    if (!is_cached) return {.scope = prompt.scope, .slot = number, .turn = std::nullopt};
    slot = {.tokens = {prompt.tokens.begin(), prompt.tokens.end()}, .requests = slot.requests, .turn = ++table.turns};
    return {.scope = prompt.scope, .slot = number, .turn = slot.turn};
}

void Slots::give_back(const Ticket& ticket, TokenSpan reply, const scheduler::Report& report) {
    const Lock lock(mutex_);
    Slot& slot = table_of(ticket.scope).slots[ticket.slot];
    --slot.requests;
    if (slot.turn != ticket.turn) return;
    // A reply's last token is sampled but never decoded, so it has no KV.
    if (!reply.empty()) slot.tokens.insert(slot.tokens.end(), reply.begin(), reply.end() - 1);
    slot.last = report;
}

Slots::Slot Slots::get(int slot, const Scope& scope) const {
    const Lock lock(mutex_);
    const auto found = tables_.find(scope);
    return found == tables_.end() ? Slot() : found->second.slots[slot % size_];
}

void Slots::set(int slot, const Scope& scope, Tokens tokens) {
    const Lock lock(mutex_);
    Table& table = table_of(scope);
    Slot& found = table.slots[slot % size_];
    found = {.tokens = std::move(tokens), .requests = found.requests, .turn = ++table.turns};
}

}  // namespace reprise::generate
