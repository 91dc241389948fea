// Decides which drafts are worth verifying in one step, and in which engine calls. It needs no model.
#pragma once

#include <span>
#include <vector>

#include "speculation/call_costs.h"
#include "types/drafts.h"

namespace reprise::speculation {

struct Limits {
    int call_tokens = 0;         // A call that has drafts may be this long.
    int cells = 0;               // All drafts of the step may take this many.
    bool equal_lengths = false;  // Whether one call takes only drafts of one length.
};

// A draft that could be verified up to any length.
struct Offer {
    std::vector<double> chances;  // For each token, that it is right if those before it are.
    int drafted = 0;              // The others have yet to be drafted.
};

// One reply's offers.
struct Bid {
    std::vector<Offer> offers;
    Undo undo;
};

struct Pick {
    int offer = 0;
    int length = 0;
};

// For each engine call, the indices of its replies.
using Calls = std::vector<std::vector<int>>;

struct Plan {
    std::vector<Pick> picks;  // One for each bid.
    double tokens = 0;        // This is the expected number.
    double seconds = 0;
    bool needs_drafting = false;

    double rate() const { return tokens / seconds; }
};

class Planner {
public:
    // Drafting one more token for every reply takes `draft_seconds`.
    Planner(const CallCosts& costs, const Limits& limits, double draft_seconds = 0)
        : costs_(costs), limits_(limits), draft_seconds_(draft_seconds) {}

    // The plan that gains most if a second is worth `rate` tokens.
    Plan best_at(std::span<const Bid> bids, double rate) const;
    // The plan with the most tokens a second.
    Plan fastest(std::span<const Bid> bids) const;
    // Each reply's likeliest offer, in full as far as the limits allow.
    Plan fullest(std::span<const Bid> bids) const;
    Calls calls(std::span<const Bid> bids, std::span<const Pick> picks) const;

private:
    struct Prospect {
        int bid = 0;
        Pick pick;
        double accepted = 0;  // This is the expected number.
        double replay_seconds = 0;
        int missing = 0;  // Tokens to draft.
    };

    std::vector<Prospect> prospects(std::span<const Bid> bids, int length, double rate) const;
    Prospect prospect(const Bid& bid, Pick pick) const;
    bool fits(std::span<const Bid> bids, std::span<const Pick> picks) const;

    const CallCosts& costs_;
    Limits limits_;
    double draft_seconds_;
};

}  // namespace reprise::speculation
