#include "kv/kv_manager.h"

#include <algorithm>
#include <utility>

#include "cache/invariants.h"

namespace reprise::kv {
namespace {

// A busy server writes its new state this often. Writing sooner would make many small files.
constexpr double kMaxUnwrittenSeconds = 30;
// This bounds the copying between two engine calls.
constexpr int kMaxWritebackSteps = 8;
// A turn takes up to this many spares: for the end of the last reply and its KV, and for its own checkpoints.
constexpr int kSparesPerTurn = 4;
// An agent's next request often follows at once, and should not wait for a copy that it may not need. So idle work
// begins after twice the time of the longest copy, within these limits.
constexpr double kShortestPause = 0.05;
constexpr double kLongestPause = 2;
// A flush counts what is left this often, in case the process is ended before it is done.
constexpr double kCountSeconds = 0.25;

}  // namespace

KvManager::KvManager(engine::Context& context, cache::CostMeter& meter, const Settings& settings)
    : context_(context), host_(context, meter, settings), table_(context, host_) {}

cache::TreeSnapshot KvManager::snapshot(const Scope& scope) const {
    return cache::TreeSnapshot::of(host_.tree().radix_tree(), scope);
}

Usage KvManager::usage() const {
    return {.ram = host_.used_bytes(),
            .ram_allocated = host_.allocated_bytes(),
            .disk = host_.tree().booked_bytes(cache::Tier::disk)};
}

Lease KvManager::acquire(const LeaseRequest& wanted) {
    if (wanted.is_cached && host_.disk_tier().disk() != nullptr && !unwritten_) unwritten_.emplace();
    Lease lease = table_.acquire(wanted);
    leases_since_idle_ += lease ? 1 : 0;
    return lease;
}

void KvManager::swap_out(Lease lease) {
    Sequence& sequence = *lease;
    sequence.checkpoint({.position = sequence.length(), .reuse_probability = cache::kCertain});
    lease.reset();
    sequence.swap_out();
}

bool KvManager::all_leased() const {
    return std::ranges::all_of(table_.all(), [](const Sequence& sequence) { return sequence.state_.is_leased; });
}

bool KvManager::can_swap_out_idle(const std::optional<Path>& own) const {
    return std::ranges::all_of(table_.all(), [&](const Sequence& sequence) {
        return !sequence.is_idle() || (own && sequence.shared_with(*own) == count(own->tokens)) ||
               sequence.can_swap_out();
    });
}

bool KvManager::can_keep_across(int size) {
    const std::size_t kv = host_.disk_tier().disk() != nullptr ? 0 : context_.shape().block.of(size);
    return host_.budget() > kv + (2 * host_.checkpoint_bytes(size));
}

bool KvManager::awaits_disk_to_resize() {
    std::size_t bytes = host_.device_tier().bytes();
    for (const Sequence& sequence : table_.all()) {
        const Sequence::State& state = sequence.state_;
        if (state.tip == nullptr || state.restore) continue;
        if (host_.awaits_disk_to_leave(sequence.id(), state.tip, 0)) return true;
        bytes += host_.tree().unsaved_bytes(state.tip, true) + host_.checkpoint_bytes(sequence.length());
    }
    return host_.awaits_disk(std::min(bytes, host_.budget()));
}

void KvManager::resize(int size) {
    for (Sequence& sequence : table_.all()) sequence.swap_out();
    host_.empty_spares();
    context_.resize(size);
}

void KvManager::write_back(bool holds_up_first_token) {
    // Clients that never pause leave no idle time, so their decodes make room for the next turn.
    const int extra_spares = context_.spares() - 1;
    const bool never_pauses = extra_spares > 0 && leases_since_idle_ > std::min(extra_spares, 2 * kSparesPerTurn) / 3;
    if (!holds_up_first_token && never_pauses && host_.device_tier().vacancies() < kSparesPerTurn)
        host_.copy_piece(host_.tree().now());

    DiskTier& tier = host_.disk_tier();
    if (tier.disk() == nullptr) return;
    tier.collect();
    host_.prefetch(Timeout(0));
    if (std::exchange(is_written_, false)) written_at_ = tier.disk()->now();
    // A decoding request may need such a sequence's cells at any step, and cannot wait for the disk then.
    const auto outgrows_ram = [&](const Sequence& sequence) {
        return sequence.state_.tip != nullptr && host_.outgrows_ram(sequence.state_.tip, 0);
    };
    const bool is_overdue = tier.disk()->now() - written_at_ > kMaxUnwrittenSeconds;
    const bool must_copy = is_overdue || (!holds_up_first_token && std::ranges::any_of(table_.all(), outgrows_ram));
    catching_up_ = host_.take_pressure() || catching_up_ || must_copy;
    for (int steps = 0; catching_up_ && steps < kMaxWritebackSteps && tier.is_ready(); ++steps) {
        catching_up_ = must_copy ? step_towards_disk() || (is_overdue && host_.copy_piece()) : tier.write_next();
        if (!catching_up_ && is_overdue) written_at_ = tier.disk()->now();
    }
}

double KvManager::pause_before_idle_work() const {
    return std::clamp(2 * host_.longest_copy(), kShortestPause, kLongestPause);
}

bool KvManager::do_idle_work() {
    leases_since_idle_ = 0;
    const auto save_ahead = [&](const Sequence& sequence) {
        return sequence.is_idle() && host_.save_ahead(sequence.id(), sequence.state_.tip);
    };
    const bool has_worked = checkpoint_idle_ends() || step_towards_disk() ||
                            std::ranges::any_of(table_.all(), save_ahead) || host_.prepare_buffer();
    is_written_ = !has_worked && !host_.disk_tier().is_writing();
    return has_worked;
}

void KvManager::flush() {
    DiskTier& tier = host_.disk_tier();
    if (!unwritten_) return;
    Unwritten& unwritten = *unwritten_;
    tier.policy().lift_limits();
    const auto write_path = [&](const Sequence& sequence) {
        return sequence.is_idle() && host_.write_path(sequence.id(), sequence.state_.tip);
    };
    for (double counted_at = -kCountSeconds;;) {
        // A step that finds nothing to do may only be waiting for a write.
        const bool was_writing = tier.bytes_in_flight() > 0;
        // Live sequences were used last, so their state goes before the rest.
        if (!checkpoint_idle_ends() && !std::ranges::any_of(table_.all(), write_path) && !step_towards_disk()) {
            if (!was_writing && tier.bytes_in_flight() == 0) break;
            tier.await_write(kIdleTimeout);
        }
        if (tier.disk()->now() - counted_at < kCountSeconds) continue;
        counted_at = tier.disk()->now();
        std::size_t bytes = tier.bytes_in_flight() + tier.policy().unwritten_bytes(host_.costs());
        for (const Sequence& sequence : table_.all())
            bytes += sequence.is_idle() ? host_.tree().unsaved_bytes(sequence.state_.tip, true) : 0;
        unwritten.set_bytes(bytes);
    }
    unwritten_.reset();
}

// Takes one step, and returns whether there was any. Idle time is free, so these checkpoints are not priced.
bool KvManager::checkpoint_idle_ends() {
    if (host_.copy_piece()) return true;
    for (Sequence& sequence : table_.all()) {
        bool& end_unsaved = sequence.state_.end_unsaved;
        end_unsaved = end_unsaved && sequence.is_idle() && sequence.uncheckpointed() >= kMinReply;
        if (!end_unsaved) continue;
        const std::size_t bytes = host_.checkpoint_bytes(sequence.length());
        // Where RAM is short, the KV is written first. A checkpoint that cannot be written could only be lost.
        if (bytes > host_.free_bytes()) {
            if (host_.write_path(sequence.id(), sequence.state_.tip)) return true;
            if (!sequence.state_.tip->disk.block && host_.disk_tier().is_writing()) continue;
        }
        if (host_.awaits_disk(bytes)) continue;
        end_unsaved = false;
        sequence.checkpoint({.position = sequence.length(), .reuse_probability = cache::kLikely});
        return true;
    }
    return false;
}

// Starts a write from RAM, or else from the engine. Returns whether there was any.
bool KvManager::step_towards_disk() {
    return host_.disk_tier().write_next() || std::ranges::any_of(table_.all(), [&](const Sequence& sequence) {
               const Sequence::State& state = sequence.state_;
               return state.tip != nullptr && !state.restore &&
                      host_.save_for_disk(sequence.id(), state.tip, state.is_leased);
           });
}

int KvManager::erase(const Path& path) {
    erased_.push_back(path.scope);
    host_.stop_prefetch();  // A file that it is reading could not be removed.
    for (Sequence& sequence : table_.all()) {
        if (sequence.is_idle() && sequence.shared_with(path) == count(sequence.state_.tokens)) sequence.discard();
    }
    const int erased = host_.tree().erase(path);
    host_.disk_tier().collect();
    return erased;
}

void KvManager::reset_after_failure() {
    // The KV of earlier calls can be trusted after a failure of the engine, but not after one of our own.
    const bool saves_kv = context_.has_failed();
    host_.drop_held(saves_kv);
    for (Sequence& sequence : table_.all()) {
        const Sequence::State state = std::exchange(sequence.state_, {});
        if (saves_kv && state.tip != nullptr) host_.leave(sequence.id(), state.tip);
    }
    host_.tree().abandon_all();
    context_.clear_all();
}

void KvManager::erase_from_last_block(const Path& prefix) {
    host_.stop_prefetch();
    host_.tree().erase_from_last_block(prefix);
    host_.disk_tier().collect();
}

void KvManager::check_invariants() const {
    std::vector<const cache::Node*> tips;
    for (const Sequence& sequence : table_.all()) {
        const Sequence::State& state = sequence.state_;
        if (state.tip == nullptr) continue;
        tips.push_back(state.tip);
        const cache::RadixTree::Walk walk = host_.tree().radix_tree().walk(state.scope, state.tokens);
        const bool is_on_path = state.tokens.empty() || (!walk.path.empty() && walk.path.back() == state.tip);
        if (!is_on_path || walk.length != state.tip->end() || walk.length != sequence.length())
            throw std::logic_error("a sequence disagrees with its live path");
    }
    cache::check_invariants(host_.tree(), tips);
    for (const cache::Node* node : host_.tree().radix_tree().nodes()) {
        std::vector<cache::BlobRef> blobs = node->ram.checkpoint.value_or(cache::Checkpoint()).parts;
        if (node->ram.block) blobs.push_back(node->ram.block);
        const auto is_there = [&](const cache::BlobRef& blob) {
            return blob->content || host_.device_tier().piece_of(*blob);
        };
        if (!std::ranges::all_of(blobs, is_there)) throw std::logic_error("booked state is neither held nor in RAM");
    }
}

}  // namespace reprise::kv
