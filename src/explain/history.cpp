#include "explain/history.h"

#include <algorithm>

#include "explain/newcomer.h"

namespace reprise::explain {
namespace {

constexpr std::size_t kMaxEntries = 256;
constexpr std::size_t kMaxBytes = std::size_t{16} << 20U;

// Reasoning that a client drops may still be in the prompt, through recall.
void inherit_reasoning(Profile& now, const Profile& earlier, int messages) {
    for (int index = 0; index < messages; ++index) {
        std::string& reasoning = now.messages[index].reasoning;
        if (reasoning.empty()) reasoning = earlier.messages[index].reasoning;
    }
}

}  // namespace

History::Placed History::add(const Scope& scope, Trace trace, std::string_view text) {
    const Lock lock(mutex_);
    auto relative = entries_.end();
    Kinship closest;
    std::vector<const Trace*> earlier;
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
        if (entry->scope != scope) continue;
        earlier.push_back(&entry->trace);
        const Kinship kinship = Kinship::of(trace, entry->trace);
        if (relative != entries_.end() && kinship <= closest) continue;
        relative = entry;
        closest = kinship;
    }

    Placed placed{.id = ++added_};
    std::optional<Cause>& cause = placed.divergence.cause;
    if (relative != entries_.end()) {
        placed.divergence = diagnose(trace, relative->trace, closest, rendering_);
        inherit_reasoning(trace.profile, relative->trace.profile, closest.leading);
    }
    trace.kind = closest.turns == 0 ? identify_newcomer(trace.profile, text, earlier) : relative->trace.kind;
    if (closest.turns == 0) cause = trace.kind;
    const bool is_beside = cause == Cause::sub_agent || cause == Cause::side_request || cause == Cause::regenerated;
    const bool extends = !cause;
    if (trace.profile.asks_for_summary || (cause && !is_beside && follows_compaction(trace.profile, earlier)))
        cause = Cause::compaction;
    if (extends) entries_.erase(relative);
    entries_.push_front({.id = placed.id, .scope = scope, .trace = std::move(trace)});
    forget_oldest();
    return placed;
}

void History::add_reply(std::uint64_t id, const chat::Message& reply, TokenSpan tokens) {
    Gist gist = Gist::of(reply);
    std::vector<Hash> tasks = tasks_in(reply);
    const Lock lock(mutex_);
    const auto entry = std::ranges::find(entries_, id, &Entry::id);
    if (entry == entries_.end()) return;
    entry->trace.profile.messages.push_back(std::move(gist));
    entry->trace.tasks = std::move(tasks);
    entry->trace.tokens.insert(entry->trace.tokens.end(), tokens.begin(), tokens.end());
}

void History::forget(std::uint64_t id) {
    const Lock lock(mutex_);
    entries_.remove_if([&](const Entry& entry) { return entry.id == id; });
}

bool History::has_other_authors(const Scope& scope, Hash author) {
    const Lock lock(mutex_);
    return std::ranges::any_of(
        entries_, [&](const Entry& entry) { return entry.scope == scope && entry.trace.profile.author != author; });
}

void History::forget_oldest() {
    std::size_t bytes = 0;
    std::size_t kept = 0;
    for (const Entry& entry : entries_) {
        if (kept == kMaxEntries || bytes > kMaxBytes) break;
        bytes += (entry.trace.tokens.size() * sizeof(Token)) + (entry.trace.profile.messages.size() * sizeof(Gist));
        ++kept;
    }
    entries_.resize(kept);
}

}  // namespace reprise::explain
