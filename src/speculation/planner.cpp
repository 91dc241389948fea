#include "speculation/planner.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "speculation/settings.h"
#include "types/token.h"

namespace reprise::speculation {
namespace {

// With its first token, a long draft fills one of the bands of CallCosts.
constexpr std::array kLengths = {1, 2, 3, 4, 5, 6, 7, 11, 15, 23, 31, 47, kLongestDraft};
constexpr int kMaxRounds = 4;

int tokens_in(std::span<const int> call, std::span<const Pick> picks) {
    return std::accumulate(call.begin(), call.end(), 0, [&](int sum, int i) { return sum + 1 + picks[i].length; });
}

// Returns as much of an offer's length as could be undone.
int usable_length(const Bid& bid, int offer) {
    return std::min(count(bid.offers[offer].chances), bid.undo.can_replay ? kLongestDraft : bid.undo.free);
}

}  // namespace

Calls Planner::calls(std::span<const Bid> bids, std::span<const Pick> picks) const {
    Calls all;
    const auto is_alone = [&](int i) { return picks[i].length > bids[i].undo.free; };
    for (int i = 0; i < count(picks); ++i) {
        const auto call = std::ranges::find_if(all, [&](const std::vector<int>& members) {
            const int other = members.front();
            return !is_alone(i) && !is_alone(other) &&
                   (!limits_.equal_lengths || picks[other].length == picks[i].length);
        });
        (call != all.end() ? *call : all.emplace_back()).push_back(i);
    }
    return all;
}

bool Planner::fits(std::span<const Bid> bids, std::span<const Pick> picks) const {
    int cells = 0;
    for (const std::vector<int>& call : calls(bids, picks)) {
        const int tokens = tokens_in(call, picks);
        if (tokens > std::max(limits_.call_tokens, count(call))) return false;
        cells += tokens - count(call);
    }
    return cells <= std::max(0, limits_.cells);
}

Planner::Prospect Planner::prospect(const Bid& bid, Pick pick) const {
    const Offer& offer = bid.offers[pick.offer];
    Prospect result{.pick = pick, .missing = std::max(0, pick.length - offer.drafted)};
    double right_so_far = 1;
    for (int i = 0; i < pick.length; ++i) {
        if (pick.length - i > bid.undo.free)
            result.replay_seconds += right_so_far * (1 - offer.chances[i]) * costs_.of(i + 1);
        right_so_far *= offer.chances[i];
        result.accepted += right_so_far;
    }
    return result;
}

// For each reply that has one, its best draft of about this length. The best come first.
std::vector<Planner::Prospect> Planner::prospects(std::span<const Bid> bids, int length, double rate) const {
    const auto worth = [&](const Prospect& p) {
        return p.accepted - (rate * (p.replay_seconds + (p.missing * draft_seconds_)));
    };
    std::vector<Prospect> all;
    for (int i = 0; i < count(bids); ++i) {
        Prospect best;
        for (int offer = 0; offer < count(bids[i].offers); ++offer) {
            const int size = std::min(length, usable_length(bids[i], offer));
            if (size == 0 || (size < length && limits_.equal_lengths && count(bids) > 1)) continue;
            const Prospect next = prospect(bids[i], {.offer = offer, .length = size});
            if (best.pick.length == 0 || worth(next) > worth(best)) best = next;
        }
        best.bid = i;
        if (best.pick.length > 0) all.push_back(best);
    }
    std::ranges::stable_sort(all, std::greater{}, worth);
    return all;
}

Plan Planner::best_at(std::span<const Bid> bids, double rate) const {
    const Plan plain{.picks = std::vector<Pick>(bids.size()),
                     .tokens = static_cast<double>(bids.size()),
                     .seconds = costs_.of(count(bids))};
    Plan best = plain;
    for (const int length : kLengths) {
        Plan plan = plain;
        double replay_seconds = 0;
        int missing = 0;
        for (const Prospect& next : prospects(bids, length, rate)) {
            plan.picks[next.bid] = next.pick;
            if (!fits(bids, plan.picks)) break;
            replay_seconds += next.replay_seconds;
            missing = std::max(missing, next.missing);
            plan.tokens += next.accepted;
            plan.needs_drafting = missing > 0;
            plan.seconds = replay_seconds + (missing * draft_seconds_);
            for (const std::vector<int>& call : calls(bids, plan.picks))
                plan.seconds += costs_.of(tokens_in(call, plan.picks));
            if (plan.tokens - best.tokens > rate * (plan.seconds - best.seconds)) best = plan;
        }
    }
    return best;
}

Plan Planner::fastest(std::span<const Bid> bids) const {
    double rate = count(bids) / costs_.of(count(bids));
    Plan plan = best_at(bids, rate);
    for (int round = 1; round < kMaxRounds && plan.rate() > rate; ++round) {
        rate = plan.rate();
        if (Plan next = best_at(bids, rate); next.rate() > rate) plan = std::move(next);
    }
    return plan;
}

Plan Planner::fullest(std::span<const Bid> bids) const {
    Plan plan{.picks = std::vector<Pick>(bids.size())};
    for (int i = 0; i < count(bids); ++i) {
        double most = -1;
        for (int offer = 0; offer < count(bids[i].offers); ++offer) {
            const int size = usable_length(bids[i], offer);
            const Prospect next = prospect(bids[i], {.offer = offer, .length = size});
            if (size == 0 || next.accepted <= most) continue;
            most = next.accepted;
            plan.picks[i] = next.pick;
        }
    }
    while (!fits(bids, plan.picks)) --std::ranges::max_element(plan.picks, {}, &Pick::length)->length;
    return plan;
}

}  // namespace reprise::speculation
