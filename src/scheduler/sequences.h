#pragma once

#include <optional>
#include <vector>

#include "cache/placement.h"
#include "scheduler/stash.h"

namespace reprise::scheduler {

// Where a prompt could start.
struct Outlook {
    cache::Match match;       // `resume` counts live state too.
    std::optional<int> live;  // An idle sequence that can stand at match.resume with nothing loaded.
};

struct Demand {
    TokenSpan tokens;
    Outlook outlook;
    const cache::Marks* marks = nullptr;
    bool in_conversation = false;
    int reserved_cells = 0;  // To be left free for running requests.
    double seconds = 0;      // A guess at how long it will run.
};

// Decides which engine sequence serves which prompt, and keeps the tree's live paths in step with them.
//
// A sequence is busy from open() to close(). After that it is idle: it keeps its state until its cells or the sequence
// itself are needed, and leaves it in the tree then.
class Sequences {
public:
    Sequences(engine::Context& context, cache::CostMeter& meter, std::size_t budget);

    Outlook look_up(TokenSpan tokens) const;
    bool all_busy() const;
    // Returns a sequence that stands at outlook.match.resume, or at zero if loading failed. Returns nothing if there is
    // no room, or the outlook has turned out stale. Needs a sequence that is not busy.
    std::optional<int> open(const Demand& demand);
    // Call after the engine has computed `tokens`.
    void advance(int sequence, TokenSpan tokens);
    bool checkpoint(int sequence, const cache::Mark& mark);
    int last_checkpoint(int sequence) const { return cache::PrefixTree::last_checkpoint(slots_[sequence].tip); }
    void close(int sequence);
    // Closes a sequence and frees its cells, keeping its state in RAM.
    void park(int sequence);
    bool can_park(int sequence) const { return stash_.can_keep(slots_[sequence].tip); }
    // Whether every idle sequence could be parked, but for those that begin with `own`, if it is given.
    bool can_park_all(std::optional<TokenSpan> own) const;

    // Frees idle sequences until `cells` more fit. Returns whether they do.
    bool make_room(int cells);
    // Does a little of the copying that was put off. Returns whether there was any.
    bool tidy();

    cache::Placement placement() const;
    std::size_t cache_bytes() const { return stash_.held_bytes(); }

private:
    struct Slot {
        Tokens tokens;
        cache::Node* tip = nullptr;  // Null if the sequence is empty and not busy.
        bool busy = false;
        bool in_conversation = false;
        bool end_unsaved = false;  // Its last state is yet to be offered as a checkpoint.
        int prompt_length = 0;
        cache::Tick last_used = 0;

        bool idle() const { return tip != nullptr && !busy; }
    };

    struct Seat {
        int sequence = 0;
        int donor = 0;
        int cells = 0;  // Those needed beyond what the donor lends.
        bool clears_idle = false;
    };

    bool is_next_turn(int sequence, int common) const;
    std::pair<int, int> best_donor(TokenSpan prefix) const;
    template <class Predicate>
    std::optional<int> oldest_free(const Predicate& eligible) const;
    std::optional<Seat> find_seat(const Demand& demand, int donor, const cache::Plan& plan) const;
    bool fits(int cells, const std::vector<int>& lengths) const;
    bool is_crowded(const Demand& demand) const;
    void clear_for(const Seat& seat, int lent);
    bool rewind(int sequence, int length, cache::Node* tip);
    void offer_checkpoint(int sequence, double chance);
    void leave(int sequence, double chance);
    void release(int sequence);

    engine::Context& context_;
    cache::CostMeter& meter_;
    Stash stash_;
    std::vector<Slot> slots_;
    cache::Tick closed_ = 0;
};

}  // namespace reprise::scheduler
