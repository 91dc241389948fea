#include "kv/sequence_table.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

namespace reprise::kv {
namespace {

// One idle cell slows every engine call by this share, as measured on a CPU.
constexpr double kDragWithFlashAttention = 4e-6;
constexpr double kDragWithout = 2.5e-4;

}  // namespace

SequenceTable::SequenceTable(engine::Context& context, HostTier& host) : context_(context), host_(host) {
    for (int id = 0; id < context.sequences(); ++id) sequences_.emplace_back(id, context, host, ended_leases_);
}

CacheLookup SequenceTable::look_up(const Path& prompt) const {
    CacheLookup lookup{.match = host_.tree().match(prompt, host_.costs()), .live = std::nullopt};
    if (!context_.shape().needs_checkpoints()) return lookup;  // The match counts live KV already.
    for (const Sequence& sequence : sequences_) {
        if (!sequence.is_idle()) continue;
        const int common = sequence.shared_with(prompt.reusable());
        // Taking over another conversation's sequence must gain more than a few tokens, and lose nothing.
        const int gain = common - lookup.match.resume;
        const bool better = sequence.is_next_turn(common) ? gain >= 0 : gain >= kTurnSlack && sequence.can_swap_out();
        if (common > 0 && better && context_.can_rewind(sequence.id(), common)) {
            lookup.match.resume = common;
            lookup.live = sequence.id();
        }
    }
    return lookup;
}

bool SequenceTable::awaits_disk(const LeaseRequest& wanted) {
    const std::optional<Assignment> assignment = host_.disk_tier().disk() != nullptr ? assign(wanted) : std::nullopt;
    if (!assignment) return false;
    const Path prefix = wanted.prompt.first(assignment->plan.lent);
    const Restore pins(assignment->plan, nullptr);  // The writes below must not evict what the request is about to use.
    bool awaits = false;
    const auto ask = [&](const Sequence& leaving) {
        awaits = awaits || host_.awaits_disk_to_leave(leaving.id(), leaving.state_.tip, leaving.shared_with(prefix));
    };
    const Sequence& own = sequences_[assignment->sequence];
    if (own.is_idle() && own.shared_with(prefix) < own.length()) ask(own);
    for_each_displaced(*assignment, assignment->plan.lent, ask);
    // A write that has failed meanwhile may have taken the resume point with it.
    const int resume = wanted.lookup.match.resume;
    return awaits || (resume > 0 && look_up(wanted.prompt).match.resume != resume);
}

Lease SequenceTable::acquire(const LeaseRequest& wanted) {
    std::optional<Assignment> assignment = assign(wanted);
    if (!assignment) return nullptr;

    Sequence& sequence = sequences_[assignment->sequence];
    if (wanted.is_cached) return resume(sequence, wanted, std::move(*assignment));
    for_each_displaced(*assignment, 0, std::mem_fn(&Sequence::swap_out));
    sequence.swap_out();
    sequence.state_.is_leased = true;
    return Lease(&sequence);
}

// Saves what the sequence held before, and brings it to the request's resume point.
Lease SequenceTable::resume(Sequence& sequence, const LeaseRequest& wanted, Assignment assignment) {
    store::Disk* disk = host_.disk_tier().disk();
    auto restore = std::make_unique<Restore>(std::exchange(assignment.plan, {}),
                                             [disk](const cache::Blob& blob) { return disk->read(blob.file); });
    cache::PrefixTree& tree = host_.tree();
    const int length = restore->plan().length;
    const int lent = restore->plan().lent;
    const Path prefix = wanted.prompt.first(length);
    const bool is_live = wanted.lookup.live.has_value();
    const cache::Node* tip = tree.enter(prefix, wanted.hints, wanted.in_conversation);
    host_.disk_tier().touch(tip);
    // Other requests must not count on KV that is still on its way from the disk.
    if (restore->reads_disk()) tip = tree.retreat(tip, lent);
    for_each_displaced(assignment, lent, std::mem_fn(&Sequence::swap_out));

    const bool continues = is_live && length == sequence.length();
    if (continues) {
        // Nothing is lost, so nothing has to be copied, unless the new message is likely to be edited.
        sequence.offer_checkpoint(cache::kPossible);
        tree.leave(sequence.state_.tip, true);
    } else {
        // A conversation seldom returns to a reply that it has just replaced.
        const bool replaced =
            assignment.sequence == assignment.donor && sequence.is_next_turn(sequence.shared_with(prefix));
        if (replaced && sequence.is_idle()) tree.doubt_checkpoints_after(sequence.state_.tip, length);
        sequence.leave_tree(replaced ? cache::kPossible : cache::kLikely);
    }

    RestoreStatus status = RestoreStatus::done;
    if (!is_live) {
        status = host_.begin_restore(sequence.id(), *restore, assignment.donor, prefix.tokens);
    } else if (context_.can_rewind(sequence.id(), length)) {
        context_.rewind(sequence.id(), length);
    } else {
        // Saving the old tail has recycled window KV that the rewind needs. The next lookup finds a checkpoint.
        host_.leave(sequence.id(), tip);
        context_.clear(sequence.id());
        return nullptr;
    }
    if (status == RestoreStatus::failed) {
        tree.abandon(tip);
        tip = tree.enter(prefix.first(0), {}, wanted.in_conversation);
    }

    const TokenSpan present = prefix.tokens.first(sequence.length());
    sequence.state_ = {.scope = prefix.scope,
                       .tokens = {present.begin(), present.end()},
                       .tip = tree.extend(tip, present.subspan(tip->end()), wanted.in_conversation),
                       .is_leased = true,
                       .in_conversation = wanted.in_conversation,
                       .prompt_length = count(wanted.prompt.tokens)};
    if (status == RestoreStatus::waiting) {
        sequence.state_.awaited.assign(prefix.tokens.begin(), prefix.tokens.end());
        sequence.state_.restore = std::move(restore);
    }
    restore.reset();  // Its pins would keep the checkpoint below from evicting anything of the plan.
    Lease lease(&sequence);
    // The next request that diverges here may come too late for a rewind.
    if (is_live && !continues) sequence.offer_checkpoint(cache::kLikely);
    return lease;
}

// Returns the sequence that holds most of `prefix`, and how much. Of equals it prefers the prefix's last turn, then a
// leased one, then the least recently used.
std::pair<int, int> SequenceTable::best_donor(const Path& prefix) const {
    const Sequence& best = *std::ranges::max_element(sequences_, {}, [&](const Sequence& sequence) {
        const int common = sequence.shared_with(prefix);
        return std::tuple(common, sequence.is_idle() && sequence.is_next_turn(common), sequence.state_.is_leased,
                          ~sequence.state_.last_used);
    });
    return {best.id(), best.shared_with(prefix)};
}

// Among the sequences that are not leased and are eligible, returns an empty one or else the least recently used.
template <class Predicate>
std::optional<int> SequenceTable::oldest_free(const Predicate& eligible) const {
    std::optional<int> oldest;
    for (const Sequence& sequence : sequences_) {
        if (sequence.state_.is_leased || !eligible(sequence)) continue;
        if (!oldest || sequence.state_.last_used < sequences_[*oldest].state_.last_used) oldest = sequence.id();
    }
    return oldest;
}

// Returns an empty sequence, or else the idle one that is expected to cost the least loading once it is swapped out:
// that has the fewest cells of its own for its age.
std::optional<int> SequenceTable::cheapest_free() const {
    std::optional<int> cheapest;
    double least = INFINITY;
    for (const Sequence& sequence : sequences_) {
        if (sequence.state_.is_leased) continue;
        if (!sequence.is_idle()) return sequence.id();
        const cache::Node* tip = sequence.state_.tip;
        const cache::Node* shared = tip;
        while (!shared->is_root() && shared->live == 1) shared = shared->parent;
        const auto age = static_cast<double>(1 + ended_leases_ - sequence.state_.last_used);
        const double cost = (tip->end() - shared->end()) / age;
        if (cost < least) std::tie(cheapest, least) = std::pair(sequence.id(), cost);
    }
    return cheapest;
}

// The request takes over its donor if that has no other future, and otherwise forks it into a free sequence.
std::optional<SequenceTable::Assignment> SequenceTable::assign(const LeaseRequest& wanted) const {
    const std::optional<int> vacant = cheapest_free();
    if (!vacant) return std::nullopt;
    const Path prefix = wanted.prompt.first(wanted.lookup.match.resume);
    const std::optional<int> live = wanted.lookup.live;
    const auto [donor, common] = live ? std::pair(*live, count(prefix.tokens)) : best_donor(prefix);
    cache::RestorePlan plan = host_.tree().plan(prefix, common);
    if (live) plan.checkpoint.clear();

    const double drag = wanted.seconds * (context_.has_flash_attention() ? kDragWithFlashAttention : kDragWithout);
    const int own_cells = std::max(count(wanted.prompt.tokens), plan.peak_cells()) + wanted.reserved_cells;
    const Assignment in_place{
        .sequence = donor, .donor = donor, .cells = own_cells - plan.lent, .drag = drag, .plan = plan};
    Assignment forked = in_place;
    forked.sequence = *vacant;
    if (!context_.forks_share_cells()) forked.cells = own_cells;

    std::vector<int> lengths = context_.lengths();
    for (const Sequence& sequence : sequences_) {
        if (!sequence.state_.is_leased && sequence.id() != donor) lengths[sequence.id()] = 0;
    }
    const Sequence& lender = sequences_[donor];
    if (lender.state_.is_leased) return fits(forked.cells, lengths) ? std::optional(forked) : std::nullopt;

    // A window that is still on the device can return only to its own sequence without a copy.
    const DeviceTier& device = host_.device_tier();
    const bool has_window = context_.shape().window > 0 && !plan.checkpoint.empty() &&
                            device.piece_of(*plan.checkpoint.back()) &&
                            device.spare_for(donor, *plan.checkpoint.back());
    const bool is_spent = live || lender.is_next_turn(plan.length) || lender.is_worth_clearing(drag) || has_window;
    if (!is_spent && forked.sequence != donor && fits(forked.cells, lengths)) return forked;
    lengths[donor] = plan.lent;
    return fits(in_place.cells, lengths) ? std::optional(in_place) : std::nullopt;
}

// Calls `action` for the other idle sequences that have to go for the assignment. The donor keeps at least `lent`
// tokens.
template <class Action>
void SequenceTable::for_each_displaced(const Assignment& assignment, int lent, const Action& action) {
    std::vector<int> lengths = context_.lengths();
    lengths[assignment.sequence] = assignment.sequence == assignment.donor ? lent : 0;
    std::vector<bool> is_left(sequences_.size(), true);
    is_left[assignment.sequence] = is_left[assignment.donor] = false;
    const auto may_go = [&](const Sequence& other) { return other.is_idle() && is_left[other.id()]; };
    const auto displace = [&](int other) {
        is_left[other] = false;
        lengths[other] = 0;
        action(sequences_[other]);
    };
    for (const Sequence& other : sequences_) {
        if (may_go(other) && other.is_worth_clearing(assignment.drag)) displace(other.id());
    }
    for (auto oldest = oldest_free(may_go); oldest && !fits(assignment.cells, lengths); oldest = oldest_free(may_go))
        displace(*oldest);
}

int SequenceTable::free_cells(const std::vector<int>& lengths) const {
    int cells = context_.cells(lengths);
    for (const Sequence& sequence : sequences_) {
        const Sequence::State& state = sequence.state_;
        if (state.restore)
            cells += state.restore->plan().peak_cells() -
                     (state.is_import ? sequence.length() : state.restore->plan().length);
    }
    return context_.usable_cells() - cells;
}

bool SequenceTable::make_room(int cells) {
    const auto is_idle = std::mem_fn(&Sequence::is_idle);
    for (auto oldest = oldest_free(is_idle); oldest && !fits(cells, context_.lengths()); oldest = oldest_free(is_idle))
        sequences_[*oldest].swap_out();
    host_.reclaim_cells(cells);
    return fits(cells, context_.lengths());
}

}  // namespace reprise::kv
