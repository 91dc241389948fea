#include "explain/record_store.h"

#include <algorithm>

#include "explain/fair_share.h"

namespace reprise::explain {
namespace {

// A record takes about a kilobyte.
constexpr std::size_t kMaxRecords = 8000;
constexpr std::size_t kMaxForOneScope = 1000;
// The time of a shorter prefill is mostly that of restoring state, and of the engine call itself.
constexpr int kLongPrefill = 256;

}  // namespace

// A request for a title can come before the question itself, and then names the conversation only until that comes.
std::uint64_t RecordStore::ScopeRecords::conversation_for(const Label& label) {
    NamedConversation& found = conversations[conversations.contains(label.key) ? label.key : label.joins];
    const bool is_new = found.number == 0;
    const bool is_provisional = found.kind == ConversationKind::side_request || found.name.empty();
    if (is_new || (is_provisional && label.kind != ConversationKind::side_request)) {
        found = {.number = is_new ? ++last_conversation : found.number,
                 .name = label.name,
                 .client = label.client,
                 .kind = label.kind};
    }
    return found.number;
}

void RecordStore::set_token_seconds(double seconds) {
    const Lock lock(mutex_);
    token_seconds_ = seconds;
}

void RecordStore::add(const Scope& scope, const Digest& tenant, Record record, const std::optional<Label>& label) {
    const Lock lock(mutex_);
    const scheduler::Report& report = record.report;
    ScopeRecords& kept = scopes_[scope];
    kept.tenant = tenant;
    kept.last_use = ++added_;
    kept.totals.add(report);
    kept.totals.ahead += report.ahead;
    if (report.computed >= kLongPrefill) {
        const double token_seconds = report.prompt_seconds / report.computed;
        kept.token_seconds = std::min(token_seconds, kept.token_seconds.value_or(token_seconds));
    }

    record.number = kept.totals.requests;
    if (label) record.conversation = kept.conversation_for(*label);
    record.is_side_request = label && label->kind == ConversationKind::side_request;
    // Nobody got an answer sooner if the prefill was cut short.
    const bool is_prefilled = report.reused + report.computed >= report.prompt;
    record.saved_seconds = is_prefilled ? report.reused * kept.token_seconds.value_or(token_seconds_) : 0;
    kept.records.push_back(std::move(record));
    ++size_;
    if (kept.records.size() > kMaxForOneScope) drop_oldest(scope);
    if (size_ > kMaxRecords) drop_oldest(fullest_scope());
}

void RecordStore::drop_oldest(const Scope& scope) {
    ScopeRecords& kept = scopes_.at(scope);
    const std::uint64_t conversation = kept.records.front().conversation;
    kept.records.pop_front();
    --size_;
    if (std::ranges::count(kept.records, conversation, &Record::conversation) == 0)
        std::erase_if(kept.conversations, [&](const auto& entry) { return entry.second.number == conversation; });
    if (kept.records.empty()) scopes_.erase(scope);
}

Scope RecordStore::fullest_scope() const {
    std::vector<Holding> holdings;
    holdings.reserve(scopes_.size());
    for (const auto& [scope, kept] : scopes_)
        holdings.push_back(
            {.tenant = kept.tenant, .scope = scope, .size = kept.records.size(), .last_use = kept.last_use});
    return scope_to_shrink(holdings);
}

RecordStore::Listing RecordStore::list(const Scope& scope) const {
    const Lock lock(mutex_);
    const auto found = scopes_.find(scope);
    if (found == scopes_.end()) return {};
    const ScopeRecords& kept = found->second;
    Listing listing{.records = {kept.records.begin(), kept.records.end()}};
    for (const auto& entry : kept.conversations) listing.conversations.push_back(entry.second);
    std::ranges::sort(listing.conversations, {}, &NamedConversation::number);
    return listing;
}

scheduler::Stats RecordStore::totals(const Scope& scope) const {
    const Lock lock(mutex_);
    const auto found = scopes_.find(scope);
    return found == scopes_.end() ? scheduler::Stats() : found->second.totals;
}

}  // namespace reprise::explain
