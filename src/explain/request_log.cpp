#include "explain/request_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>

#include "base/log_text.h"
#include "explain/log_lines.h"
#include "explain/run_labels.h"
#include "explain/tree_diagnosis.h"

namespace reprise::explain {
namespace {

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

RequestLog::Entry::Entry(RequestLog& request_log, Subject subject, bool is_cached, std::shared_ptr<const Entry> first)
    : request_log_(request_log), subject_(std::move(subject)), is_cached_(is_cached), first_(std::move(first)) {
    placed_ = std::async(std::launch::deferred, [this] {
        const chat::Conversation* conversation = subject_.conversation.get();
        if (conversation == nullptr || !is_cached_) return Placed();
        Placed placed{.profile = Profile::of(*conversation)};
        placed.in_history = request_log_.history_.add(scope(),
                                                      {.profile = placed.profile,
                                                       .tokens = subject_.prompt->tokens,
                                                       .asked = count(conversation->messages),
                                                       .label = Label::of(*conversation),
                                                       .tenant = subject_.caller.tenant},
                                                      text_of_role(conversation, "user"));
        return placed;
    });
}

void RequestLog::Entry::add_reply(const chat::Message& reply, TokenSpan tokens) {
    if (is_cached_) request_log_.history_.add_reply(placed_.get().in_history.id, reply, tokens);
}

std::optional<Label> RequestLog::Entry::label() const {
    if (!is_cached_) return std::nullopt;
    const Entry& first = first_ ? *first_ : *this;
    return first.subject_.conversation ? first.placed_.get().in_history.label
                                       : Label::of_raw_prompt(subject_.caller.program);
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
    const bool may_have_been_stored = profile.has_replies() || request_log_.records_.totals(scope()).requests == 0;
    if (divergence.cause == Cause::new_conversation && may_have_been_stored &&
        !rendering.how_stored_state_differs().empty())
        divergence.cause = Cause::stored_otherwise;
    return explanation_of(divergence, account, subject_.prompt->tokens, profile, rendering);
}

void RequestLog::Entry::close(const scheduler::Report& report) {
    spdlog::log(report.error ? spdlog::level::warn : spdlog::level::info, "{}", describe(report));
    // A client that has given up will ask again, and that is no regeneration.
    if (const History::Placed& placed = placed_.get().in_history; report.generated == 0 && placed.divergence.cause)
        request_log_.history_.forget(placed.id);
    if (report.prompt == 0) return;  // It came during a stop, and never reached the scheduler.
    const cache::Prompt& prefilled = subject_.deferred_prompt ? *subject_.deferred_prompt : *subject_.prompt;
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    Record record{.report = report,
                  .time = now.count(),
                  .load_seconds = subject_.caller.load_seconds,
                  .explanation = report.computed > 0 ? explain(report) : std::nullopt,
                  .deferral = report.computed > 0 ? subject_.deferral : std::nullopt,
                  .prompt_digest = is_cached_ ? digest_of_prompt(prefilled.path()) : ""};
    if (record.deferral) spdlog::info("{}", describe(report.id, *record.deferral));
    // Text from a private scope is never logged, since its owner does not control the log.
    const bool with_text = may_log_text() && scope().empty();
    if (record.explanation) spdlog::info("{}", describe(report.id, *record.explanation, with_text));
    request_log_.records_.add(scope(), subject_.caller.tenant, std::move(record), label());
}

}  // namespace reprise::explain
