#include "explain/request_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <ranges>

#include "base/log_text.h"
#include "explain/log_lines.h"
#include "explain/tree_diagnosis.h"

namespace reprise::explain {
namespace {

constexpr std::size_t kMaxRecords = 1024;
constexpr std::size_t kMaxForOneScope = 256;

std::string text_of_role(const chat::Conversation* conversation, std::string_view role) {
    std::string text;
    if (conversation == nullptr) return text;
    for (const chat::Message& message : conversation->messages) {
        if (message.role == role) text.append(message.content).push_back('\n');
    }
    return text;
}

// These say what a request is, which the tree cannot know better.
bool names_kind(std::optional<Cause> cause) {
    using enum Cause;
    return cause == compaction || cause == sub_agent || cause == side_request || cause == new_session;
}

}  // namespace

RequestLog::Entry::Entry(RequestLog& request_log, Subject subject, bool is_cached)
    : request_log_(request_log), subject_(std::move(subject)), is_cached_(is_cached) {
    placed_ = std::async(std::launch::deferred, [this] {
        const chat::Conversation* conversation = subject_.conversation.get();
        if (conversation == nullptr || !is_cached_) return Placed();
        Placed placed{.profile = Profile::of(*conversation)};
        placed.in_history = request_log_.history_.add(
            scope(),
            {.profile = placed.profile, .tokens = subject_.prompt->tokens, .asked = count(conversation->messages)},
            text_of_role(conversation, "user"));
        return placed;
    });
}

void RequestLog::Entry::add_reply(const chat::Message& reply, TokenSpan tokens) {
    if (is_cached_) request_log_.history_.add_reply(placed_.get().in_history.id, reply, tokens);
}

Divergence RequestLog::Entry::divergence_of(const scheduler::Report& report) {
    const auto& [profile, in_history] = placed_.get();
    const Divergence& recent = in_history.divergence;
    // If the earlier messages are unchanged, a longer match in the tree can only come from idle prefill.
    const bool tree_knows_more = report.known > recent.token + kSlack && !recent.keeps_messages;
    const bool is_first_seen = recent.cause == Cause::new_conversation && recent.rest.empty();
    if (subject_.deferral || !(profile.messages.empty() || tree_knows_more || is_first_seen)) return recent;

    const Rendering& rendering = request_log_.rendering_;
    const chat::Conversation* conversation = subject_.conversation.get();
    Divergence in_tree = diagnose_from_tree(*subject_.prompt, report.known, std::move(rest_in_tree_), profile,
                                            text_of_role(conversation, "system"), rendering);
    // The tree does not know who sent what.
    in_tree.is_foreign = (conversation != nullptr && !conversation->session.empty()) ||
                         in_tree.cause == Cause::new_conversation ||
                         request_log_.history_.has_other_authors(scope(), profile.author);
    if (names_kind(recent.cause)) in_tree.cause = recent.cause;
    return in_tree;
}

std::optional<Explanation> RequestLog::Entry::explain(const scheduler::Report& report) {
    const Account account{.known = report.known,
                          .reused = report.reused,
                          .computed = report.computed,
                          .wasted = report.wasted(),
                          .fault = report.cause,
                          .seconds = report.prompt_seconds,
                          .is_deferred = subject_.deferral.has_value()};
    const Profile& profile = placed_.get().profile;
    const Rendering& rendering = request_log_.rendering_;
    // An uncached request has no divergence, so only the cache's waste is explained, and nothing is quoted.
    Divergence divergence = is_cached_ ? divergence_of(report) : Divergence();
    // A scope's first request, and any that has a history, would have been looked for in the last run's state.
    const bool may_have_been_stored = profile.has_replies() || request_log_.totals(scope()).requests == 1;
    if (divergence.cause == Cause::new_conversation && may_have_been_stored &&
        !rendering.how_stored_state_differs().empty())
        divergence.cause = Cause::stored_otherwise;
    return explanation_of(divergence, account, subject_.prompt->tokens, profile, rendering);
}

void RequestLog::Entry::close(const scheduler::Report& report) {
    spdlog::log(report.error ? spdlog::level::warn : spdlog::level::info, "{}", describe(report));
    // A client that has given up will ask again, and that is no regeneration.
    if (const auto& [id, divergence] = placed_.get().in_history; report.generated == 0 && divergence.cause)
        request_log_.history_.forget(id);
    const std::uint64_t number = request_log_.add_to_totals(scope(), report);
    if (report.computed == 0) return;
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    Record record{.report = report,
                  .number = number,
                  .time = now.count(),
                  .explanation = explain(report),
                  .deferral = subject_.deferral};
    if (record.deferral) spdlog::info("{}", describe(report.id, *record.deferral));
    // Text from a private scope is never logged, since its owner does not control the log.
    const bool with_text = may_log_text() && scope().empty();
    if (record.explanation) spdlog::info("{}", describe(report.id, *record.explanation, with_text));
    request_log_.keep(scope(), std::move(record));
}

std::uint64_t RequestLog::add_to_totals(const Scope& scope, const scheduler::Report& report) {
    const Lock lock(mutex_);
    const auto before = totals_.find(scope);
    const auto after = std::make_shared<scheduler::Stats>(before ? *before : scheduler::Stats());
    after->add(report);
    after->ahead += report.ahead;
    totals_.put(scope, after, sizeof(scheduler::Stats));
    return after->requests;
}

scheduler::Stats RequestLog::totals(const Scope& scope) const {
    const Lock lock(mutex_);
    const auto found = totals_.find(scope);
    return found ? *found : scheduler::Stats();
}

void RequestLog::keep(const Scope& scope, Record record) {
    const Lock lock(mutex_);
    records_.emplace_back(scope, std::move(record));
    if (records_.size() > kMaxRecords) records_.pop_front();
}

std::vector<Record> RequestLog::records(const Scope& scope) const {
    const Lock lock(mutex_);
    std::vector<Record> found;
    for (const auto& [owner, record] : std::views::reverse(records_)) {
        if (owner != scope) continue;
        if (found.size() == kMaxForOneScope) break;
        found.push_back(record);
    }
    std::ranges::reverse(found);
    return found;
}

}  // namespace reprise::explain
