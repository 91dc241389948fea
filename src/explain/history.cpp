#include "explain/history.h"

#include <algorithm>

#include "explain/fair_share.h"
#include "explain/newcomer.h"

namespace reprise::explain {
namespace {

constexpr int kMaxEntriesOfScope = 256;
constexpr std::size_t kMaxBytes = std::size_t{16} << 20U;
// An entry counts as at least this large, which bounds their number.
constexpr std::size_t kLeastEntryBytes = kMaxBytes / 1024;

// Reasoning that a client drops may still be in the prompt, through recall.
void inherit_reasoning(Profile& now, const Profile& earlier, int messages) {
    for (int index = 0; index < messages; ++index) {
        std::string& reasoning = now.messages[index].reasoning;
        if (reasoning.empty()) reasoning = earlier.messages[index].reasoning;
    }
}

// Returns the earlier request whose conversation this one goes on with, or null if its own key says it all.
const Trace* predecessor_of(const Trace& now, const Trace* relative, std::string_view text,
                            std::span<const Trace* const> earlier) {
    const auto has_key = [&](const Trace* it) { return it->label.key == now.label.key; };
    if (const auto same = std::ranges::find_if(earlier, has_key); same != earlier.end()) return *same;
    if (now.kind == Cause::side_request) return subject_of_side_request(now.profile, text, earlier);
    if (!now.profile.origin.thread.empty() || now.label.has_examples || now.kind == Cause::sub_agent) return nullptr;
    if (relative == nullptr) return preceding_compaction(now.profile, earlier);
    const bool is_same_sender =
        now.profile.author == relative->profile.author && now.profile.origin.person == relative->profile.origin.person;
    return is_same_sender && now.label.client == relative->label.client ? relative : nullptr;
}

ConversationKind conversation_kind_of(Cause kind) {
    if (kind == Cause::side_request) return ConversationKind::side_request;
    return kind == Cause::sub_agent ? ConversationKind::sub_agent : ConversationKind::chat;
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
    if (trace.profile.asks_for_summary ||
        (cause && !is_beside && preceding_compaction(trace.profile, earlier) != nullptr))
        cause = Cause::compaction;
    trace.label.kind = conversation_kind_of(trace.kind);
    if (const Trace* before = predecessor_of(trace, closest.turns > 0 ? &relative->trace : nullptr, text, earlier))
        trace.label.joins = before->label.joins;
    placed.label = trace.label;
    if (extends) entries_.erase(relative);
    entries_.push_front({.id = placed.id, .scope = scope, .trace = std::move(trace)});
    make_room(scope);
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

std::size_t History::Entry::bytes() const {
    return std::max(kLeastEntryBytes,
                    (trace.tokens.size() * sizeof(Token)) + (trace.profile.messages.size() * sizeof(Gist)));
}

void History::make_room(const Scope& grown) {
    if (std::ranges::count(entries_, grown, &Entry::scope) > kMaxEntriesOfScope) forget_oldest(grown);
    for (;;) {
        std::vector<Holding> holdings;
        std::size_t bytes = 0;
        for (const Entry& entry : entries_) {
            holdings.push_back(
                {.tenant = entry.trace.tenant, .scope = entry.scope, .size = entry.bytes(), .last_use = entry.id});
            bytes += entry.bytes();
        }
        if (bytes <= kMaxBytes) return;
        forget_oldest(scope_to_shrink(holdings));
    }
}

void History::forget_oldest(const Scope& scope) {
    const auto oldest = std::ranges::find(entries_.rbegin(), entries_.rend(), scope, &Entry::scope);
    entries_.erase(std::next(oldest).base());
}

}  // namespace reprise::explain
