#pragma once

#include <optional>
#include <vector>

#include "kv/sequence.h"

namespace reprise::kv {

// Where a prompt could resume.
struct CacheLookup {
    cache::Match match;       // Its resume point counts live state too.
    std::optional<int> live;  // An idle sequence that can stand at the resume point with nothing restored.
};

// What a request asks of the cache.
struct LeaseRequest {
    Path prompt;
    CacheLookup lookup;
    std::optional<cache::CheckpointHints> hints;  // There are none for work that is no turn of a conversation.
    bool in_conversation = false;
    bool is_cached = true;   // Otherwise the tree never learns of the prompt, and it must start from nothing.
    int reserved_cells = 0;  // These stay free for running requests.
    double seconds = 0;      // A guess at how long the request will run.
};

// Decides which sequence serves a prompt, and which idle ones are swapped out to make room. It is private to kv/.
class SequenceTable {
public:
    SequenceTable(engine::Context& context, HostTier& host);

    std::span<Sequence> all() { return sequences_; }
    std::span<const Sequence> all() const { return sequences_; }

    CacheLookup look_up(const Path& prompt) const;
    bool awaits_disk(const LeaseRequest& wanted);
    Lease acquire(const LeaseRequest& wanted);
    int free_cells() const { return free_cells(context_.lengths()) - context_.held_cells(); }
    bool make_room(int cells);

private:
    // A sequence for a request, and the one that lends it the live part of its prefix. They may be the same.
    struct Assignment {
        int sequence = 0;
        int donor = 0;
        int cells = 0;    // The request needs these beyond what the donor lends.
        double drag = 0;  // Each idle cell slows the request by this many seconds.
        cache::RestorePlan plan;
    };

    std::pair<int, int> best_donor(const Path& prefix) const;
    template <class Predicate>
    std::optional<int> oldest_free(const Predicate& eligible) const;
    std::optional<int> cheapest_free() const;
    std::optional<Assignment> assign(const LeaseRequest& wanted) const;
    template <class Action>
    void for_each_displaced(const Assignment& assignment, int lent, const Action& action);
    Lease resume(Sequence& sequence, const LeaseRequest& wanted, Assignment assignment);
    // The cells that spares hold count as free here, since a copy gets them back.
    int free_cells(const std::vector<int>& lengths) const;
    bool fits(int cells, const std::vector<int>& lengths) const { return cells <= free_cells(lengths); }

    engine::Context& context_;
    HostTier& host_;
    cache::Tick ended_leases_ = 0;
    std::vector<Sequence> sequences_;
};

}  // namespace reprise::kv
