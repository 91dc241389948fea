#pragma once

#include <optional>
#include <vector>

#include "speculation/copying/copier.h"
#include "speculation/copying/library.h"
#include "speculation/drafter.h"
#include "speculation/planner.h"
#include "speculation/settings.h"
#include "types/dice.h"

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
    std::optional<Copier> copier;
    std::vector<Record> records;  // The copier's, then each drafter's.
    int guessed_at = 0;
};

struct Reply {
    int sequence = 0;
    const cache::Prompt* so_far = nullptr;  // Its last token is not computed yet.
    int longest_draft = 0;
    Undo undo;
    History* history = nullptr;
    double temperature = 0;
    std::optional<Dice> dice;
    TokenSpan phrases;   // Text that it is likely to write, though its prompt may not have it.
    std::string forced;  // Its grammar allows only this text next.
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
               std::optional<double> pinned_draft_cost, Library::Recent recent = nullptr);

    bool has_sources() const { return library_ || !drafters_.empty(); }
    bool copies() const { return library_.has_value(); }
    Round plan(std::vector<Reply> replies, const Limits& limits);
    void record_call(int tokens, double seconds) { costs_.record(tokens, seconds); }
    // Later replies of its scope may copy from a reply that has ended.
    void remember(const cache::Prompt& with_reply);
    void forget_texts(const Scope& scope);

private:
    // The shares of a call of one token that a drafter's calls take. One that drafts a whole block at once does all
    // its work in a step's first call.
    struct DraftCosts {
        double first = 0;
        double later = 0;
    };

    Record first_record(const Record& shared, int source) const;
    void score(const Reply& reply);
    Record& shared_record(const Reply& reply, int source);
    int sources() const { return 1 + count(drafters_); }
    Guess copy(const Reply& reply);
    Plan fixed_plan(std::span<const Reply> replies, const Limits& limits);
    Plan best_plan(std::span<const Reply> replies, const Limits& limits);
    std::optional<int> source_to_ask(std::span<const Reply> replies, double speed_up) const;
    int ask(int source, std::span<const Reply> replies, const Limits& limits, double rate);
    std::vector<int> extend(int source, std::span<const Reply> replies, std::span<const int> open, double& cost);
    void credit(int source, std::span<const Reply> replies, const Plan& plan, int calls);
    Drafter& drafter(int source) const { return *drafters_[source - 1]; }

    Settings settings_;
    std::vector<Drafter*> drafters_;
    bool is_pinned_;
    CallCosts costs_;
    // Hotter sampling makes guesses fail, so a reply starts from the records of those with about its temperature. Each
    // list has one for each source, in the order of a History's.
    std::vector<std::vector<Record>> records_;
    std::vector<DraftCosts> draft_costs_;  // There is one for each source.
    std::optional<Library> library_;
};

}  // namespace reprise::speculation
