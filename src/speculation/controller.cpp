#include "speculation/controller.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/stopwatch.h"
#include "speculation/confidence.h"

namespace reprise::speculation {
namespace {

constexpr int kCopier = 0;
constexpr int kLongestModelDraft = 15;
constexpr std::array kTemperatureLimits = {0.4, 0.85, 1.3, 2.2};
// How far one reply's acceptance may lie from the usual, as a variance of log-odds.
constexpr double kDoubtOfModels = 1;
constexpr double kDoubtOfCopies = 0.3;
constexpr double kServerFade = 0.99;
constexpr double kStepFade = 0.93;
// A new reply asks a drafter as if this many steps had gained at least this much, unless the try is too costly.
constexpr double kAssumedSteps = 2;
constexpr double kMinAssumedSpeedUp = 1.02;
// The share of time for asking a drafter that has not paid, in case it now would.
constexpr double kProbingShare = 0.007;
// A new reply may spend that share of this many steps in advance.
constexpr int kAdvancedSteps = 32;
constexpr int kLongestRest = 1'000'000;  // A drafter that is never ready rests for ever.
// Disturbances only add time, so a drafter's cost falls quickly and rises slowly.
constexpr double kFallingPace = 0.5;
constexpr double kMaxRise = 1.1;

Record record_of(const Acceptance& acceptance, double speed_up) {
    return {.acceptance = acceptance, .tokens = kAssumedSteps * speed_up, .time = kAssumedSteps};
}

Record& record(const Reply& reply, int source) { return reply.history->records[source]; }

Offer offer_of(const Record& own) {
    Offer offer{.drafted = count(own.guess.tokens)};
    for (const int grade : own.guess.grades) offer.chances.push_back(own.acceptance.chance(grade));
    return offer;
}

// Returns each reply's drafts so far.
std::vector<Bid> bids_of(std::span<const Reply> replies) {
    std::vector<Bid> bids;
    for (const Reply& reply : replies) {
        bids.push_back({.undo = reply.undo});
        for (const Record& own : reply.history->records) bids.back().offers.push_back(offer_of(own));
    }
    return bids;
}

double mean_speed_up(std::span<const Reply> replies, int source) {
    double sum = 0;
    for (const Reply& reply : replies) sum += record(reply, source).speed_up();
    return sum / count(replies);
}

}  // namespace

Controller::Controller(const Settings& settings, std::vector<Drafter*> drafters, const cache::Costs& costs,
                       std::optional<double> pinned_draft_cost, Library::Recent recent)
    : settings_(settings), drafters_(std::move(drafters)), is_pinned_(pinned_draft_cost), costs_(costs) {
    std::vector<Record> first(sources(), record_of(Acceptance(assumed_of_models(), kDoubtOfModels), 1));
    first[kCopier].acceptance = Acceptance(Copier::assumed(), kDoubtOfCopies);
    records_.assign(kTemperatureLimits.size() + 1, first);
    const double cost = pinned_draft_cost.value_or(kUsualDraftCost);
    draft_costs_.assign(sources(), {.first = cost, .later = cost});
    if (settings.copier) library_.emplace(*settings.copier, std::move(recent));
}

void Controller::remember(const cache::Prompt& with_reply) {
    if (library_ && with_reply.is_cached) library_->add(with_reply);
}

void Controller::forget_texts(const Scope& scope) {
    if (library_) library_->forget(scope);
}

Record& Controller::shared_record(const Reply& reply, int source) {
    return records_[std::ranges::lower_bound(kTemperatureLimits, reply.temperature) - kTemperatureLimits.begin()]
                   [source];
}

Guess Controller::copy(const Reply& reply) {
    if (!library_) return {};
    std::optional<Copier>& copier = reply.history->copier;
    if (!copier) copier.emplace(library_->speller(), library_->add(*reply.so_far), reply.so_far->tokens, reply.phrases);
    return copier->guess(reply.so_far->tokens, reply.longest_draft, reply.forced);
}

Record Controller::first_record(const Record& shared, int source) const {
    const bool is_worth_a_try = (shared.rested + kAdvancedSteps) * kProbingShare >= draft_costs_[source].first;
    return record_of(shared.acceptance.fresh(), std::max(shared.speed_up(), is_worth_a_try ? kMinAssumedSpeedUp : 0));
}

void Controller::score(const Reply& reply) {
    History& history = *reply.history;
    const TokenSpan tokens = reply.so_far->tokens;
    for (int source = 0; source < sources(); ++source) {
        Record& shared = shared_record(reply, source);
        if (source == count(history.records)) history.records.push_back(first_record(shared, source));
        Record& own = history.records[source];
        const Guess guess = std::exchange(own.guess, {});
        own.acceptance.score(guess, tokens.subspan(history.guessed_at));
        shared.acceptance.score(guess, tokens.subspan(history.guessed_at));
        ++own.rested;
        shared.rested = std::min(shared.rested + 1, kLongestRest);
    }
    history.guessed_at = count(tokens);
}

Round Controller::plan(std::vector<Reply> replies, const Limits& limits) {
    for (Reply& reply : replies) {
        reply.longest_draft = std::min({reply.longest_draft, limits.call_tokens - 1, limits.cells / count(replies),
                                        settings_.length.value_or(settings_.longest)});
        if (!reply.undo.can_replay) reply.longest_draft = std::min(reply.longest_draft, reply.undo.free);
        score(reply);
        record(reply, kCopier).guess = copy(reply);
        for (int source = 1; source < sources(); ++source)
            record(reply, source).is_ready = drafter(source).keep_up(reply.sequence, *reply.so_far);
    }

    const Planner planner(costs_, limits);
    const Plan plan = settings_.length ? fixed_plan(replies, limits) : best_plan(replies, limits);
    Round step{.calls = planner.calls(bids_of(replies), plan.picks)};
    for (int i = 0; i < count(replies); ++i) {
        const Tokens& tokens = record(replies[i], plan.picks[i].offer).guess.tokens;
        step.drafts.emplace_back(tokens.begin(), tokens.begin() + plan.picks[i].length);
    }
    return step;
}

Plan Controller::fixed_plan(std::span<const Reply> replies, const Limits& limits) {
    for (int source = 1; source < sources(); ++source) ask(source, replies, limits, 0);
    return Planner(costs_, limits).fullest(bids_of(replies));
}

Plan Controller::best_plan(std::span<const Reply> replies, const Limits& limits) {
    const Planner planner(costs_, limits);
    Plan copying = planner.fastest(bids_of(replies));
    const double plain_rate = count(replies) / costs_.of(count(replies));
    const std::optional<int> source = source_to_ask(replies, copying.rate() / plain_rate);
    if (!source) return copying;

    // A second is worth what the steps to come will make of it.
    const double own_rate = plain_rate * std::max(1.0, mean_speed_up(replies, *source));
    const double rate = std::max(copying.rate(), own_rate);
    if (const int calls = ask(*source, replies, limits, rate); calls > 0) {
        std::vector<Bid> own = bids_of(replies);
        for (Bid& bid : own) bid.offers[kCopier] = {};
        credit(*source, replies, planner.best_at(own, own_rate), calls);
    }
    return planner.best_at(bids_of(replies), rate);
}

// Picks a drafter that is due for another try, or else the best one, if it does better than `speed_up`.
std::optional<int> Controller::source_to_ask(std::span<const Reply> replies, double speed_up) const {
    std::optional<int> best;
    for (int source = 1; source < sources(); ++source) {
        const auto is_ready = [&](const Reply& reply) { return record(reply, source).is_ready; };
        const auto is_due = [&](const Reply& reply) {
            return is_ready(reply) && record(reply, source).rested * kProbingShare >= draft_costs_[source].first;
        };
        if (std::ranges::any_of(replies, is_due)) return source;
        if (std::ranges::none_of(replies, is_ready) || mean_speed_up(replies, source) <= speed_up) continue;
        speed_up = mean_speed_up(replies, source);
        best = source;
    }
    return best;
}

// Drafts a token at a time, for as long as one more is likely to be verified. Returns the drafter's calls.
int Controller::ask(int source, std::span<const Reply> replies, const Limits& limits, double rate) {
    std::vector<int> open;
    for (int i = 0; i < count(replies); ++i) {
        if (record(replies[i], source).is_ready && replies[i].longest_draft > 0) open.push_back(i);
    }
    DraftCosts& costs = draft_costs_[source];
    const Planner planner(costs_, limits, costs.later * costs_.of(1));
    const auto wants_more = [&] {
        std::vector<Bid> bids = bids_of(replies);
        for (const int i : open) {
            bids[i].offers[source].chances.resize(std::min(replies[i].longest_draft, kLongestModelDraft),
                                                  record(replies[i], source).acceptance.usual_chance());
        }
        return planner.best_at(bids, rate).needs_drafting;
    };
    int calls = 0;
    for (; !open.empty() && (calls == 0 || settings_.length || wants_more()); ++calls)
        open = extend(source, replies, open, calls == 0 ? costs.first : costs.later);
    drafter(source).drop_drafts();
    return calls;
}

// Adds a token to the guesses of the `open` replies, and returns those that could take another. It times the
// call, and updates `cost`.
std::vector<int> Controller::extend(int source, std::span<const Reply> replies, std::span<const int> open,
                                    double& cost) {
    std::vector<Proposal> proposals;
    for (const int i : open) {
        const Tokens& guessed = record(replies[i], source).guess.tokens;
        const Token last = guessed.empty() ? replies[i].so_far->tokens.back() : guessed.back();
        proposals.push_back({.sequence = replies[i].sequence, .token = last});
    }
    const Stopwatch watch;
    const std::vector<std::span<const float>> logits = drafter(source).draft(proposals);
    std::vector<int> still_open;
    for (int row = 0; row < count(open); ++row) {
        const Reply& reply = replies[open[row]];
        if (logits[row].empty()) continue;  // A block drafter has come to the end of its block.
        Guess& guess = record(reply, source).guess;
        Favourite favourite = Favourite::of(logits[row]);
        if (favourite.probability < settings_.min_confidence) continue;
        if (reply.dice)
            favourite = Favourite::drawn(logits[row], favourite.token, reply.dice->after(count(guess.tokens)));
        guess.tokens.push_back(favourite.token);
        guess.grades.push_back(favourite.grade());
        if (count(guess.tokens) < reply.longest_draft) still_open.push_back(open[row]);
    }
    if (!is_pinned_) cost = std::min(kMaxRise * cost, std::lerp(cost, watch.seconds() / costs_.of(1), kFallingPace));
    return still_open;
}

// Updates a source's record with what its drafts would gain on their own.
void Controller::credit(int source, std::span<const Reply> replies, const Plan& plan, int calls) {
    const double tokens = plan.tokens / count(replies);
    const double drafting = (draft_costs_[source].first + ((calls - 1) * draft_costs_[source].later)) * costs_.of(1);
    const double time = (plan.seconds + drafting) / costs_.of(count(replies));
    const auto add = [&](Record& sums, double fade) {
        sums.tokens = (fade * sums.tokens) + tokens;
        sums.time = (fade * sums.time) + time;
        sums.rested = 0;
    };
    for (const Reply& reply : replies) {
        add(record(reply, source), kStepFade);
        add(shared_record(reply, source), kServerFade);
    }
}

}  // namespace reprise::speculation
