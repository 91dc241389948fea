#include "explain/explanation.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::explain {
namespace {

constexpr int kQuotedBefore = 12;
constexpr int kQuotedAfter = 24;
// Advice is for a cost of at least this many tokens, which is also the least that --defer-edits saves.
constexpr int kCostly = 256;
constexpr const char* kNoAdvice = "Nothing needs to change.";

// A token may end inside a character.
Quotes quote(TokenSpan before, TokenSpan was, TokenSpan now, const Rendering& rendering) {
    const std::string shared = rendering.spell(before.last(std::min(kQuotedBefore, count(before))));
    const std::string begun = shared.substr(shared.size() - unfinished_character(shared));
    const auto side = [&](TokenSpan tokens) {
        return whole_characters(begun + rendering.spell(tokens.first(std::min(kQuotedAfter, count(tokens)))));
    };
    return {.shared = whole_characters(shared), .was = side(was), .now = side(now)};
}

std::string advice_on(const Explanation& explanation, const Profile& profile, const Rendering& rendering) {
    if (explanation.cause == AnyCause(Cause::stored_otherwise)) return rendering.how_stored_state_differs();
    const Wording wording = wording_of(explanation.cause);
    std::string advice(wording.advice);
    if (!profile.origin.is_agent) advice += wording.for_authors;
    if (wording.is_deferrable && !rendering.defers_edits && explanation.tokens >= kCostly)
        advice += " With --defer-edits, most such requests need not wait.";
    return advice.empty() ? kNoAdvice : std::string(trim(advice));
}

}  // namespace

std::optional<Explanation> explanation_of(const Divergence& divergence, const Account& account, TokenSpan prompt,
                                          const Profile& profile, const Rendering& rendering) {
    const int first_new = std::max({divergence.token, account.known, account.reused});
    const TokenSpan fresh = prompt.subspan(std::min(first_new, count(prompt)));
    const int repeated = account.is_deferred ? 0 : count_repeated(fresh, divergence.rest);
    // A missing checkpoint is not the cache's fault if the client diverged: no cache has one at every position.
    const bool is_fault = account.wasted > std::max(kSlack, repeated) &&
                          (!divergence.cause || account.fault != scheduler::Waste::no_checkpoint);
    // A cancelled request has not computed all of its prompt.
    Explanation explanation{.cause = account.fault,
                            .token = account.reused,
                            .tokens = std::min(account.wasted + repeated, account.computed)};
    // The share comes first: multiplying first can round to more than the whole.
    const double share = static_cast<double>(explanation.tokens) / std::max(1, account.computed);
    explanation.seconds = share * account.seconds;
    if (is_fault) {
        explanation.advice = wording_of(account.fault).advice;
        return explanation;
    }
    if (!divergence.cause) return std::nullopt;

    explanation.cause = *divergence.cause;
    const bool could_share =
        repeated >= kCostly && !profile.messages.empty() && !profile.has_replies() && !profile.has_tools;
    if (divergence.cause == Cause::new_conversation && could_share) explanation.cause = Cause::no_history_sent;
    explanation.advice = account.is_deferred ? kNoAdvice : advice_on(explanation, profile, rendering);
    explanation.token = divergence.token;
    explanation.quotes =
        quote(prompt.first(divergence.token), divergence.rest, prompt.subspan(divergence.token), rendering);
    if (divergence.is_foreign) explanation.quotes.was.clear();
    if (divergence.message && *divergence.message >= 0 && *divergence.message < count(profile.messages)) {
        explanation.message = profile.messages[*divergence.message].source;
        explanation.role = profile.messages[*divergence.message].role;
    }
    return explanation;
}

}  // namespace reprise::explain
