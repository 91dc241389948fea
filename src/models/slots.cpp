#include "models/slots.h"

#include <tuple>

namespace reprise::models {

// A free one that the prompt goes on from, or else the one that is unused for longest.
int Slots::choose(const Path& prompt) const {
    constexpr int kLeastShare = 10;  // A tenth of the prompt.
    const auto rank = [&](const Slot& slot) {
        const int common = prompt.shared_with({slot.scope, slot.tokens});
        return std::tuple(-slot.requests, common * kLeastShare > count(prompt.tokens) ? common : 0, turns_ - slot.turn);
    };
    return static_cast<int>(std::ranges::max_element(slots_, {}, rank) - slots_.begin());
}

Slots::Ticket Slots::take(const Path& prompt, std::optional<int> wanted) {
    const std::scoped_lock lock(mutex_);
    const int number = wanted ? *wanted % size() : choose(prompt);
    Slot& slot = slots_[number];
    slot = {.scope = prompt.scope,
            .tokens = {prompt.tokens.begin(), prompt.tokens.end()},
            .requests = slot.requests + 1,
            .turn = ++turns_};
    return {.slot = number, .turn = slot.turn};
}

void Slots::give_back(const Ticket& ticket, TokenSpan reply, const scheduler::Report& report) {
    const std::scoped_lock lock(mutex_);
    Slot& slot = slots_[ticket.slot];
    --slot.requests;
    if (slot.turn != ticket.turn) return;
    // A reply's last token is never computed.
    if (!reply.empty()) slot.tokens.insert(slot.tokens.end(), reply.begin(), reply.end() - 1);
    slot.last = report;
}

Slots::Slot Slots::get(int slot, const Scope& scope) const {
    const std::scoped_lock lock(mutex_);
    const Slot& found = slots_[slot % size()];
    return found.scope == scope ? found : Slot();
}

void Slots::set(int slot, const Scope& scope, Tokens tokens) {
    const std::scoped_lock lock(mutex_);
    Slot& found = slots_[slot % size()];
    if (tokens.empty() && found.scope != scope) return;
    found = {.scope = scope, .tokens = std::move(tokens), .requests = found.requests, .turn = ++turns_};
}

}  // namespace reprise::models
