#pragma once

#include <optional>
#include <vector>

#include "speculation/copier.h"
#include "speculation/drafter.h"
#include "speculation/planner.h"
#include "speculation/settings.h"

namespace reprise::speculation {

// How one source of drafts has done.
struct Record {
    Acceptance acceptance;
    // Fading sums over the steps in which it was asked, in units of a step without drafts.
    double tokens = 0;
    double time = 0;
    int rested = 0;  // It was last asked this many steps ago.
    bool is_ready = false;
    Guess guess;  // The last one, until it is scored.

    double speed_up() const { return tokens / time; }
};

// What the controller remembers of one reply.
struct History {
    Copier copier;
    std::vector<Record> records;  // The copier's, then each drafter's.
    int guessed_at = 0;
};

struct Reply {
    int sequence = 0;
    const cache::Prompt* so_far = nullptr;  // Its last token is not computed yet.
    int longest_draft = 0;
    Undo undo;
    History* history = nullptr;
};

struct Round {
    std::vector<Tokens> drafts;  // One for each reply, perhaps empty.
    Calls calls;
};

inline constexpr double kUsualDraftCost = 0.1;

// Picks each step's drafters and lengths, zero included, for the most tokens a second. Acceptance is measured for each
// reply, since it depends on the text and the samplers, and costs for the machine.
class Controller {
public:
    // A drafter's call is timed, unless its cost is pinned, as a share of the model's call of one token.
    Controller(const Settings& settings, std::vector<Drafter*> drafters, const cache::Costs& costs,
               std::optional<double> pinned_draft_cost);

    bool has_sources() const { return settings_.copies || !drafters_.empty(); }
    Round plan(std::vector<Reply> replies, const Limits& limits);
    void record_call(int tokens, double seconds) { costs_.record(tokens, seconds); }

private:
    void score(const Reply& reply);
    Plan fixed_plan(std::span<const Reply> replies, const Limits& limits);
    Plan best_plan(std::span<const Reply> replies, const Limits& limits);
    std::optional<int> source_to_ask(std::span<const Reply> replies, double speed_up) const;
    int ask(int source, std::span<const Reply> replies, const Limits& limits, double rate);
    std::vector<int> extend(int source, std::span<const Reply> replies, std::span<const int> open);
    void credit(int source, std::span<const Reply> replies, const Plan& plan, int calls);
    Drafter& drafter(int source) const { return *drafters_[source - 1]; }
    double draft_seconds(int source) const { return draft_costs_[source] * costs_.of(1); }

    Settings settings_;
    std::vector<Drafter*> drafters_;
    bool is_pinned_;
    CallCosts costs_;
    // There is one for each source, in the order of a History's records.
    std::vector<Record> records_;
    std::vector<double> draft_costs_;  // As shares of a call of one token.
};

}  // namespace reprise::speculation
