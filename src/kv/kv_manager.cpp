#include "kv/kv_manager.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace reprise::kv {
namespace {

// A prompt that keeps all but this much of a sequence's last prompt is its next turn.
constexpr int kTurnSlack = 32;
// The share by which one idle cell slows every call, as measured on a CPU.
constexpr double kDragWithFlashAttention = 4e-6;
constexpr double kDragWithout = 2.5e-4;
// After a shorter reply, the checkpoint before it does as well.
constexpr int kMinReply = 2;
// The most work that a crash under load may cost. Writing sooner would make many small files.
constexpr double kMaxUnwrittenSeconds = 30;
// A call cannot be interrupted: this is how long it may hold up replies, new requests and cancellations.
constexpr double kCallSeconds = 0.25;
// Where calls are dear, a chunk takes this many times a call's fixed cost, so that the prompt still advances.
constexpr double kMinWorkPerSplit = 2;
// Between two engine calls.
constexpr int kMaxWritebackSteps = 8;

}  // namespace

KvManager::KvManager(engine::Context& context, cache::CostMeter& meter, const Settings& settings)
    : context_(context), meter_(meter), host_(context, meter, settings), slots_(context.sequences()) {}

cache::Placement KvManager::placement(int length) const {
    return {context_.shape().at_length(length), meter_.costs(), context_.micro_batch_size()};
}

int KvManager::chunk_size(int decoding) const {
    const cache::Costs costs = meter_.costs();
    const int micro_batch = context_.micro_batch_size();
    // Window rows are only sure to outlive one micro-batch, and checkpoints are taken from them.
    const int largest = context_.shape().window > 0 ? micro_batch : context_.batch_size();
    const double seconds = decoding > 0 ? std::max(kCallSeconds, kMinWorkPerSplit * costs.split) : kCallSeconds;
    const int tokens = static_cast<int>(std::min<double>(largest, seconds / std::max(costs.token, 1e-9)));
    if (decoding > 0) return std::clamp(tokens, 1, micro_batch - decoding);
    return std::max(1, tokens / micro_batch) * micro_batch;
}

bool KvManager::all_busy() const { return std::ranges::all_of(slots_, &Slot::busy); }

bool KvManager::can_swap_out_idle(const std::optional<Path>& own) const {
    return std::ranges::all_of(slots_, [&](const Slot& slot) {
        return !slot.idle() || (own && slot.shared_with(*own) == count(own->tokens)) || host_.can_keep(slot.tip);
    });
}

CacheLookup KvManager::look_up(const Path& prompt) const {
    CacheLookup lookup{.match = host_.tree().match(prompt, meter_.costs()), .live = std::nullopt};
    if (!context_.shape().needs_checkpoints()) return lookup;  // Live rows are in the match already.
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (!slots_[sequence].idle()) continue;
        const int common = slots_[sequence].shared_with(prompt.reusable());
        // Taking over another conversation's sequence must gain more than a few tokens, and lose nothing.
        const int gain = common - lookup.match.resume;
        const bool better = is_next_turn(sequence, common) ? gain >= 0 : gain >= kTurnSlack && can_swap_out(sequence);
        if (common > 0 && better && context_.can_rewind(sequence, common)) {
            lookup.match.resume = common;
            lookup.live = sequence;
        }
    }
    return lookup;
}

bool KvManager::is_next_turn(int sequence, int common) const {
    const int last_prompt = slots_[sequence].prompt_length;
    return common >= last_prompt - std::min(kTurnSlack, last_prompt / 2);
}

std::optional<int> KvManager::open(const Demand& demand) {
    const int resume = demand.lookup.match.resume;
    const Path prefix = demand.prompt.first(resume);
    const std::optional<int> live = demand.lookup.live;
    const auto [donor, common] = live ? std::pair(*live, resume) : best_donor(prefix);
    cache::RestorePlan plan = host_.tree().plan(prefix, common);
    if (live) plan.checkpoint.clear();
    auto restore = std::make_unique<Restore>(std::move(plan));
    const std::optional<Seat> seat = find_seat(demand, donor, restore->plan());
    if (!seat) return std::nullopt;

    const int sequence = seat->sequence;
    if (!demand.is_cached) {
        clear_for(*seat, 0);
        release(sequence);
        slots_[sequence].busy = true;
        return sequence;
    }
    const int lent = restore->plan().lent;
    cache::Node* tip = host_.tree().enter(prefix, *demand.hints, demand.in_conversation);
    disk_tier().touch(tip);
    // Others must not count on rows that are still on their way.
    if (restore->reads_disk()) tip = host_.tree().retreat(tip, lent);
    clear_for(*seat, lent);
    const bool continues = live && resume == context_.length(sequence);
    if (continues) {
        // Nothing is lost, so nothing has to be copied, unless the new message is likely to be edited.
        offer_checkpoint(sequence, cache::kPossible);
        host_.tree().leave(slots_[sequence].tip, true);
    } else {
        // A conversation seldom returns to a reply that it has just replaced.
        const bool replaced = sequence == donor && is_next_turn(sequence, common);
        leave(sequence, replaced ? cache::kPossible : cache::kLikely);
    }
    const Loading status =
        live ? Loading::done
             : host_.load(sequence, *restore, {{.donor = seat->donor, .tokens = prefix.tokens}}, Timeout(0));
    if (status == Loading::failed) {
        host_.tree().abandon(tip);
        tip = host_.tree().enter(prefix.first(0), {}, demand.in_conversation);
    }
    if (live && !rewind(sequence, resume, tip)) return std::nullopt;

    const TokenSpan present = prefix.tokens.first(context_.length(sequence));
    Slot& slot = slots_[sequence];
    slot.scope = prefix.scope;
    slot.tokens.assign(present.begin(), present.end());
    slot.tip = host_.tree().extend(tip, present.subspan(tip->end()), demand.in_conversation);
    slot.busy = true;
    slot.in_conversation = demand.in_conversation;
    slot.prompt_length = count(demand.prompt.tokens);
    if (status == Loading::waiting) {
        slot.awaited.assign(prefix.tokens.begin(), prefix.tokens.end());
        slot.restore = std::move(restore);
    }
    restore.reset();
    // The next request that diverges here may come too late for a rewind.
    if (live && !continues) offer_checkpoint(sequence, cache::kLikely);
    return sequence;
}

Loading KvManager::load(int sequence, Timeout timeout) {
    Slot& slot = slots_[sequence];
    const Loading status = host_.load(sequence, *slot.restore, std::nullopt, timeout);
    if (status == Loading::failed) {
        abandon(sequence);
        return status;
    }
    advance(sequence, TokenSpan(slot.awaited).first(context_.length(sequence)).subspan(slot.tokens.size()));
    if (status == Loading::done) {
        slot.restore.reset();
        slot.awaited = {};
    }
    return status;
}

void KvManager::abandon(int sequence) {
    if (slots_[sequence].tip != nullptr) host_.tree().abandon(slots_[sequence].tip);
    context_.clear(sequence);
    slots_[sequence] = {};
}

void KvManager::recover() {
    // The rows of earlier calls can be trusted after a failure of the engine, but not after one of our own.
    const bool saves_kv = context_.has_failed();
    host_.drop_held();
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot slot = std::exchange(slots_[sequence], {});
        if (saves_kv && slot.tip != nullptr) host_.leave(sequence, slot.tip);
    }
    host_.tree().abandon_all();
    context_.clear_all();
}

void KvManager::erase_from_last_block(const Path& prefix) {
    host_.tree().erase_from_last_block(prefix);
    disk_tier().collect();
}

// Fails if saving the old tail has recycled a window row that the rewind needs. The sequence is then empty, and the
// next try finds a checkpoint.
bool KvManager::rewind(int sequence, int length, cache::Node* tip) {
    if (context_.can_rewind(sequence, length)) {
        context_.rewind(sequence, length);
        return true;
    }
    host_.leave(sequence, tip);
    context_.clear(sequence);
    return false;
}

// The sequence that holds most of `prefix`, and how much. Of equals: its last turn, a busy one, the longest unused.
std::pair<int, int> KvManager::best_donor(const Path& prefix) const {
    std::vector<std::tuple<int, bool, bool, cache::Tick>> ranks;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot& slot = slots_[sequence];
        const int common = slot.shared_with(prefix);
        ranks.emplace_back(common, slot.idle() && is_next_turn(sequence, common), slot.busy, closed_ - slot.last_used);
    }
    const auto best = std::ranges::max_element(ranks);
    return {static_cast<int>(best - ranks.begin()), std::get<0>(*best)};
}

// Among the sequences that are not busy and that `eligible` accepts, an empty one or else the longest unused.
template <class Predicate>
std::optional<int> KvManager::oldest_free(const Predicate& eligible) const {
    std::optional<int> oldest;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (slots_[sequence].busy || !eligible(sequence)) continue;
        if (!oldest || slots_[sequence].last_used < slots_[*oldest].last_used) oldest = sequence;
    }
    return oldest;
}

std::optional<KvManager::Seat> KvManager::find_seat(const Demand& demand, int donor,
                                                    const cache::RestorePlan& plan) const {
    const int own_cells = std::max(count(demand.prompt.tokens), plan.peak_cells()) + demand.reserved_cells;
    const Seat in_place{
        .sequence = donor, .donor = donor, .cells = own_cells - plan.lent, .clears_idle = is_crowded(demand)};
    Seat forked = in_place;
    forked.sequence = oldest_free([](int) { return true; }).value_or(donor);
    if (!context_.forks_share_cells()) forked.cells = own_cells;

    std::vector<int> lengths = context_.lengths();
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (!slots_[sequence].busy && sequence != donor) lengths[sequence] = 0;
    }
    if (slots_[donor].busy) return fits(forked.cells, lengths) ? std::optional(forked) : std::nullopt;

    const bool donor_is_spent =
        demand.lookup.live || is_next_turn(donor, plan.length) || (in_place.clears_idle && can_swap_out(donor));
    if (!donor_is_spent && forked.sequence != donor && fits(forked.cells, lengths)) return forked;
    lengths[donor] = plan.lent;
    return fits(in_place.cells, lengths) ? std::optional(in_place) : std::nullopt;
}

int KvManager::free_cells(const std::vector<int>& lengths) const {
    int cells = context_.cells(lengths);
    for (const Slot& slot : slots_) {
        if (slot.restore) cells += slot.restore->plan().peak_cells() - slot.restore->plan().length;
    }
    return context_.usable_cells() - cells;
}

// Whether idle cells would slow the request by more than it takes to copy them out and back in.
bool KvManager::is_crowded(const Demand& demand) const {
    const double drag = context_.has_flash_attention() ? kDragWithFlashAttention : kDragWithout;
    return demand.seconds * drag > 2 * meter_.costs().copy(context_.shape().bytes_per_token());
}

// Frees other idle sequences as the seat requires. The donor keeps at least `lent` rows.
void KvManager::clear_for(const Seat& seat, int lent) {
    const auto is_bystander = [&](int other) {
        return slots_[other].idle() && other != seat.sequence && other != seat.donor;
    };
    for (int other = 0; other < count(slots_); ++other) {
        if (seat.clears_idle && is_bystander(other) && can_swap_out(other)) release(other);
    }
    for (;;) {
        std::vector<int> lengths = context_.lengths();
        lengths[seat.sequence] = seat.sequence == seat.donor ? lent : 0;
        const std::optional<int> oldest = oldest_free(is_bystander);
        if (fits(seat.cells, lengths) || !oldest) return;
        release(*oldest);
    }
}

void KvManager::advance(int sequence, TokenSpan tokens) {
    Slot& slot = slots_[sequence];
    if (slot.tip == nullptr) return;
    slot.tokens.insert(slot.tokens.end(), tokens.begin(), tokens.end());
    slot.tip = host_.tree().extend(slot.tip, tokens, slot.in_conversation);
}

cache::Chunk KvManager::next_chunk(int sequence, TokenSpan tokens, const cache::CheckpointHints& hints,
                                   int limit) const {
    cache::PrefillProgress prefill{.position = context_.length(sequence), .end = count(tokens), .tokens = tokens};
    // A prompt that is not cached is read as by a model that needs no checkpoints.
    if (slots_[sequence].tip == nullptr)
        return cache::Placement({}, meter_.costs(), context_.micro_batch_size()).next_chunk(prefill, hints, limit);
    prefill.last_checkpoint = last_checkpoint(sequence);
    return placement(prefill.end).next_chunk(prefill, hints, limit);
}

void KvManager::read(int sequence, const cache::Prompt& prompt, const cache::CheckpointHints& hints, int limit) {
    const TokenSpan tokens = prompt.path().reusable().tokens;
    const cache::Chunk call = next_chunk(sequence, tokens, hints, limit);
    const engine::Feed feed{.sequence = sequence,
                            .tokens = tokens.first(call.end).subspan(context_.length(sequence)),
                            .tiles = &prompt.tiles};
    context_.decode({&feed, 1});
    advance(sequence, feed.tokens);
    for (const cache::CheckpointHint& hint : call.checkpoints) checkpoint(sequence, hint);
}

bool KvManager::checkpoint(int sequence, const cache::CheckpointHint& hint) {
    return slots_[sequence].tip != nullptr && host_.checkpoint(sequence, slots_[sequence].tip, hint);
}

void KvManager::close(int sequence) {
    if (is_loading(sequence) || slots_[sequence].tip == nullptr) {
        abandon(sequence);  // Its rows are on disk, or are not to be kept.
        return;
    }
    Slot& slot = slots_[sequence];
    slot.busy = false;
    slot.end_unsaved = true;
    slot.prompt_length = std::min(slot.prompt_length, count(slot.tokens));  // It may have been cancelled.
    slot.last_used = ++closed_;
}

void KvManager::swap_out(int sequence) {
    checkpoint(sequence,
               {.position = context_.length(sequence), .reuse_probability = cache::kCertain, .lasting = false});
    close(sequence);
    release(sequence);
}

int KvManager::erase(const Path& path) {
    copy_held();
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot& slot = slots_[sequence];
        if (slot.idle() && slot.shared_with(path) == count(slot.tokens)) abandon(sequence);
    }
    const int erased = host_.tree().erase(path);
    disk_tier().collect();
    return erased;
}

bool KvManager::make_room(int cells) {
    while (!fits(cells, context_.lengths())) {
        const std::optional<int> oldest = oldest_free([&](int sequence) { return slots_[sequence].idle(); });
        if (!oldest) return false;
        release(*oldest);
    }
    return true;
}

bool KvManager::do_idle_work() {
    if (save_ends() || file()) return true;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (slots_[sequence].idle() && host_.save_ahead(sequence, slots_[sequence].tip)) return true;
    }
    return host_.prepare_buffer();
}

bool KvManager::save_ends() {
    if (host_.copy_held()) return true;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        Slot& slot = slots_[sequence];
        if (!slot.idle()) continue;
        // Idle time is free, so this checkpoint is not weighed.
        const int end = context_.length(sequence);
        if (std::exchange(slot.end_unsaved, false) && end - last_checkpoint(sequence) >= kMinReply) {
            checkpoint(sequence, {.position = end, .reuse_probability = cache::kLikely, .lasting = false});
            return true;
        }
    }
    return false;
}

void KvManager::flush() {
    if (disk_tier().disk() == nullptr) return;
    disk_tier().lift_limit();
    while (save_ends() || file() || disk_tier().await_write()) {
    }
}

// Takes one step towards the disk. Returns whether there was any.
bool KvManager::file() {
    if (disk_tier().write_next()) return true;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot& slot = slots_[sequence];
        if (slot.tip != nullptr && !slot.restore && host_.save_for_disk(sequence, slot.tip, slot.busy)) return true;
    }
    return false;
}

void KvManager::write_back() {
    const store::Disk* disk = disk_tier().disk();
    if (disk == nullptr) return;
    disk_tier().collect();
    catching_up_ = host_.take_pressure() || catching_up_ || disk->now() - written_at_ > kMaxUnwrittenSeconds;
    if (!catching_up_) return;
    for (int steps = 0; steps < kMaxWritebackSteps; ++steps) {
        if (!disk_tier().is_ready()) return;
        if (file()) continue;
        catching_up_ = false;
        written_at_ = disk->now();
        return;
    }
}

// Keeps the state at the end of a sequence, if that is worth the copy.
void KvManager::offer_checkpoint(int sequence, double reuse_probability) {
    const int end = context_.length(sequence);
    if (placement(end).worth_copying(reuse_probability, end - last_checkpoint(sequence))) {
        checkpoint(sequence, {.position = end, .reuse_probability = reuse_probability, .lasting = false});
    }
}

// Leaves what an idle sequence holds in the tree, with the chance that a request resumes at its end. Its cells stay in
// the engine.
void KvManager::leave(int sequence, double reuse_probability) {
    if (slots_[sequence].tip == nullptr) return;
    offer_checkpoint(sequence, reuse_probability);
    host_.leave(sequence, slots_[sequence].tip);
    slots_[sequence] = {};
}

void KvManager::release(int sequence) {
    leave(sequence, cache::kLikely);
    context_.clear(sequence);
}

}  // namespace reprise::kv
