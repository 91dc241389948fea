#include "explain/request_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <ranges>

#include "base/log_text.h"
#include "explain/log_lines.h"

namespace reprise::explain {
namespace {

constexpr std::size_t kMaxRecords = 1024;
constexpr std::size_t kMaxForOneScope = 256;

}  // namespace

RequestLog::Entry::Entry(RequestLog& request_log, std::shared_ptr<const cache::Prompt> prompt,
                         std::shared_ptr<const chat::Conversation> conversation, bool is_cached)
    : request_log_(request_log),
      prompt_(std::move(prompt)),
      is_cached_(is_cached),
      names_user_(conversation && !conversation->session.empty()) {
    placed_ = std::async(std::launch::deferred, [this, conversation = std::move(conversation)] {
        if (!conversation || !is_cached_) return Placed();
        Placed placed{.profile = Profile::of(*conversation)};
        placed.in_history = request_log_.history_.add(
            prompt_->scope,
            {.profile = placed.profile, .tokens = prompt_->tokens, .asked = count(conversation->messages)});
        return placed;
    });
}

void RequestLog::Entry::add_reply(const chat::Message& reply, TokenSpan tokens) {
    if (is_cached_) request_log_.history_.add_reply(placed_.get().in_history.id, Gist::of(reply), tokens);
}

std::optional<Explanation> RequestLog::Entry::explain(const scheduler::Report& report) {
    const Account account{.known = report.known,
                          .reused = report.reused,
                          .computed = report.computed,
                          .wasted = report.wasted(),
                          .fault = report.cause,
                          .seconds = report.prompt_seconds};
    const auto& [profile, in_history] = placed_.get();
    // An uncached request has no divergence, so only the cache's waste is explained, and nothing is quoted.
    if (!is_cached_) return explanation_of({}, account, prompt_->tokens, profile, request_log_.rendering_);
    // If the earlier messages are unchanged, a longer match in the tree can only come from idle prefill.
    const bool tree_knows_more =
        report.known > in_history.divergence.token + kSlack && !in_history.divergence.keeps_messages;
    std::optional<Divergence> in_tree;
    if (profile.messages.empty() || tree_knows_more) {
        in_tree =
            diagnose_from_tree(report.prompt, report.known, std::move(rest_in_tree_), prompt_->structure, profile);
        // The tree does not know who sent what.
        in_tree->is_foreign = names_user_ || in_tree->cause == Cause::new_conversation ||
                              request_log_.history_.has_other_authors(prompt_->scope, profile.author);
    }
    return explanation_of(in_tree ? *in_tree : in_history.divergence, account, prompt_->tokens, profile,
                          request_log_.rendering_);
}

void RequestLog::Entry::close(const scheduler::Report& report) {
    spdlog::log(report.error ? spdlog::level::warn : spdlog::level::info, "{}", describe(report));
    // A client that has given up will ask again, and that is no regeneration.
    if (const auto& [id, divergence] = placed_.get().in_history; report.generated == 0 && divergence.cause)
        request_log_.history_.forget(id);
    const std::uint64_t number = request_log_.add_to_totals(prompt_->scope, report);
    if (report.computed == 0) return;
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    Record record{.report = report, .number = number, .time = now.count(), .explanation = explain(report)};
    // Text from a private scope is never logged, since its owner does not control the log.
    const bool with_text = may_log_text() && prompt_->scope.empty();
    if (record.explanation) spdlog::info("{}", describe(report.id, *record.explanation, with_text));
    request_log_.keep(prompt_->scope, std::move(record));
}

std::uint64_t RequestLog::add_to_totals(const Scope& scope, const scheduler::Report& report) {
    const Lock lock(mutex_);
    const auto before = totals_.find(scope);
    const auto after = std::make_shared<scheduler::Stats>(before ? *before : scheduler::Stats());
    after->add(report);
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
