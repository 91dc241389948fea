#include "explain/explanation.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"

namespace reprise::explain {
namespace {

constexpr int kQuotedBefore = 12;
constexpr int kQuotedAfter = 24;
// Shorter runs of tokens recur by chance.
constexpr int kRun = 8;

// Counts the tokens of `fresh` that lie in runs which also occur anywhere in `old`.
int count_repeated(TokenSpan fresh, TokenSpan old) {
    if (count(fresh) < kRun) return 0;
    std::unordered_set<std::string_view> runs;
    for (int at = 0; at + kRun <= count(old); at += kRun) runs.insert(bytes_of(old.subspan(at, kRun)));
    int repeated = 0;
    for (int at = 0; at + kRun <= count(fresh);) {
        const bool is_repeated = runs.contains(bytes_of(fresh.subspan(at, kRun)));
        repeated += is_repeated ? kRun : 0;
        at += is_repeated ? kRun : 1;
    }
    return repeated;
}

// A token may end inside a character.
Quotes quote(TokenSpan before, TokenSpan was, TokenSpan now, const Rendering& rendering) {
    const std::string shared = rendering.spell(before.last(std::min(kQuotedBefore, count(before))));
    const std::string begun = shared.substr(shared.size() - unfinished_character(shared));
    const auto side = [&](TokenSpan tokens) {
        return whole_characters(begun + rendering.spell(tokens.first(std::min(kQuotedAfter, count(tokens)))));
    };
    return {.shared = whole_characters(shared), .was = side(was), .now = side(now)};
}

}  // namespace

std::optional<Explanation> explanation_of(const Divergence& divergence, const Account& account, TokenSpan prompt,
                                          const Profile& profile, const Rendering& rendering) {
    const int first_new = std::max({divergence.token, account.known, account.reused});
    const int repeated = count_repeated(prompt.subspan(std::min(first_new, count(prompt))), divergence.rest);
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
    if (is_fault) return explanation;
    if (!divergence.cause) return std::nullopt;

    explanation.cause = *divergence.cause;
    explanation.token = divergence.token;
    explanation.quotes =
        quote(prompt.first(divergence.token), divergence.rest, prompt.subspan(divergence.token), rendering);
    if (divergence.is_foreign) explanation.quotes.was.clear();
    if (divergence.message && *divergence.message >= 0 && *divergence.message < count(profile.messages)) {
        explanation.message = divergence.message;
        explanation.role = profile.messages[*divergence.message].role;
    }
    return explanation;
}

}  // namespace reprise::explain
