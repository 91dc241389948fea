#include "scheduler/sequences.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace reprise::scheduler {
namespace {

// A prompt that keeps all but this much of a sequence's last prompt is its next turn.
constexpr int kTurnSlack = 32;
// The share by which one idle cell slows every call, as measured on a CPU.
constexpr double kDragWithFlashAttention = 4e-6;
constexpr double kDragWithout = 2.5e-4;
// After a shorter reply, the checkpoint before it does as well.
constexpr int kLeastReply = 2;
// The most work that a crash under load may cost. Writing sooner would make many small files.
constexpr double kMostUnfiledSeconds = 30;
// Between two engine calls.
constexpr int kMostFilingSteps = 8;

}  // namespace

Sequences::Sequences(engine::Context& context, cache::CostMeter& meter, const Settings& settings)
    : context_(context), meter_(meter), stash_(context, meter, settings), slots_(context.sequences()) {}

cache::Placement Sequences::placement(int length) const {
    return {context_.shape().at_length(length), meter_.costs(), context_.micro_batch_size()};
}

bool Sequences::all_busy() const { return std::ranges::all_of(slots_, &Slot::busy); }

bool Sequences::can_park_all(const std::optional<Path>& own) const {
    return std::ranges::all_of(slots_, [&](const Slot& slot) {
        return !slot.idle() || (own && slot.shared_with(*own) == count(own->tokens)) || stash_.can_keep(slot.tip);
    });
}

Outlook Sequences::look_up(const Path& prompt) const {
    Outlook outlook{.match = stash_.tree().match(prompt, meter_.costs()), .live = std::nullopt};
    if (!context_.shape().needs_checkpoints()) return outlook;  // Live rows are in the match already.
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (!slots_[sequence].idle()) continue;
        const int common = slots_[sequence].shared_with(prompt.reusable());
        // Taking over another conversation's sequence must gain more than a few tokens, and lose nothing.
        const int gain = common - outlook.match.resume;
        const bool better = is_next_turn(sequence, common) ? gain >= 0 : gain >= kTurnSlack && can_park(sequence);
        if (common > 0 && better && context_.can_rewind(sequence, common)) {
            outlook.match.resume = common;
            outlook.live = sequence;
        }
    }
    return outlook;
}

bool Sequences::is_next_turn(int sequence, int common) const {
    const int last_prompt = slots_[sequence].prompt_length;
    return common >= last_prompt - std::min(kTurnSlack, last_prompt / 2);
}

std::optional<int> Sequences::open(const Demand& demand) {
    const int resume = demand.outlook.match.resume;
    const Path prefix = demand.prompt.first(resume);
    const std::optional<int> live = demand.outlook.live;
    const auto [donor, common] = live ? std::pair(*live, resume) : best_donor(prefix);
    cache::Plan plan = stash_.tree().plan(prefix, common);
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
    cache::Node* tip = stash_.tree().enter(prefix, *demand.marks, demand.in_conversation);
    archive().touch(tip);
    // Others must not count on rows that are still on their way.
    if (restore->reads_disk()) tip = stash_.tree().retreat(tip, lent);
    clear_for(*seat, lent);
    const bool continues = live && resume == context_.length(sequence);
    if (continues) {
        // Nothing is lost, so nothing has to be copied, unless the new message is likely to be edited.
        offer_checkpoint(sequence, cache::kPossible);
        stash_.tree().leave(slots_[sequence].tip, true);
    } else {
        // A conversation seldom returns to a reply that it has just replaced.
        const bool replaced = sequence == donor && is_next_turn(sequence, common);
        leave(sequence, replaced ? cache::kPossible : cache::kLikely);
    }
    const Loading status =
        live ? Loading::done
             : stash_.load(sequence, *restore, {{.donor = seat->donor, .tokens = prefix.tokens}}, Patience(0));
    if (status == Loading::failed) {
        stash_.tree().abandon(tip);
        tip = stash_.tree().enter(prefix.first(0), {}, demand.in_conversation);
    }
    if (live && !rewind(sequence, resume, tip)) return std::nullopt;

    const TokenSpan present = prefix.tokens.first(context_.length(sequence));
    Slot& slot = slots_[sequence];
    slot.scope = prefix.scope;
    slot.tokens.assign(present.begin(), present.end());
    slot.tip = stash_.tree().extend(tip, present.subspan(tip->end()), demand.in_conversation);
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

Loading Sequences::load(int sequence, Patience patience) {
    Slot& slot = slots_[sequence];
    const Loading status = stash_.load(sequence, *slot.restore, std::nullopt, patience);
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

void Sequences::abandon(int sequence) {
    if (slots_[sequence].tip != nullptr) stash_.tree().abandon(slots_[sequence].tip);
    context_.clear(sequence);
    slots_[sequence] = {};
}

void Sequences::recover() {
    // The rows of earlier calls can be trusted after a failure of the engine, but not after one of our own.
    const bool saves_rows = context_.has_failed();
    stash_.drop_held();
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot slot = std::exchange(slots_[sequence], {});
        if (saves_rows && slot.tip != nullptr) stash_.leave(sequence, slot.tip);
    }
    stash_.tree().abandon_all();
    context_.clear_all();
}

void Sequences::erase_from_last_span(const Path& prefix) {
    stash_.tree().erase_from_last_span(prefix);
    archive().collect();
}

// Fails if saving the old tail has recycled a window row that the rewind needs. The sequence is then empty, and the
// next try finds a checkpoint.
bool Sequences::rewind(int sequence, int length, cache::Node* tip) {
    if (context_.can_rewind(sequence, length)) {
        context_.rewind(sequence, length);
        return true;
    }
    stash_.leave(sequence, tip);
    context_.clear(sequence);
    return false;
}

// The sequence that holds most of `prefix`, and how much. Of equals: its last turn, a busy one, the longest unused.
std::pair<int, int> Sequences::best_donor(const Path& prefix) const {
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
std::optional<int> Sequences::oldest_free(const Predicate& eligible) const {
    std::optional<int> oldest;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (slots_[sequence].busy || !eligible(sequence)) continue;
        if (!oldest || slots_[sequence].last_used < slots_[*oldest].last_used) oldest = sequence;
    }
    return oldest;
}

std::optional<Sequences::Seat> Sequences::find_seat(const Demand& demand, int donor, const cache::Plan& plan) const {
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
        demand.outlook.live || is_next_turn(donor, plan.length) || (in_place.clears_idle && can_park(donor));
    if (!donor_is_spent && forked.sequence != donor && fits(forked.cells, lengths)) return forked;
    lengths[donor] = plan.lent;
    return fits(in_place.cells, lengths) ? std::optional(in_place) : std::nullopt;
}

int Sequences::free_cells(const std::vector<int>& lengths) const {
    int cells = context_.cells(lengths);
    for (const Slot& slot : slots_) {
        if (slot.restore) cells += slot.restore->plan().peak_cells() - slot.restore->plan().length;
    }
    return context_.usable_cells() - cells;
}

// Whether idle cells would slow the request by more than it takes to copy them out and back in.
bool Sequences::is_crowded(const Demand& demand) const {
    const double drag = context_.has_flash_attention() ? kDragWithFlashAttention : kDragWithout;
    return demand.seconds * drag > 2 * meter_.costs().copy(context_.shape().bytes_per_token());
}

// Frees other idle sequences as the seat requires. The donor keeps at least `lent` rows.
void Sequences::clear_for(const Seat& seat, int lent) {
    const auto is_bystander = [&](int other) {
        return slots_[other].idle() && other != seat.sequence && other != seat.donor;
    };
    for (int other = 0; other < count(slots_); ++other) {
        if (seat.clears_idle && is_bystander(other) && can_park(other)) release(other);
    }
    for (;;) {
        std::vector<int> lengths = context_.lengths();
        lengths[seat.sequence] = seat.sequence == seat.donor ? lent : 0;
        const std::optional<int> oldest = oldest_free(is_bystander);
        if (fits(seat.cells, lengths) || !oldest) return;
        release(*oldest);
    }
}

void Sequences::advance(int sequence, TokenSpan tokens) {
    Slot& slot = slots_[sequence];
    if (slot.tip == nullptr) return;
    slot.tokens.insert(slot.tokens.end(), tokens.begin(), tokens.end());
    slot.tip = stash_.tree().extend(slot.tip, tokens, slot.in_conversation);
}

cache::Call Sequences::next_call(int sequence, TokenSpan tokens, const cache::Marks& marks, int limit) const {
    cache::Reading reading{.position = context_.length(sequence), .end = count(tokens), .tokens = tokens};
    // A prompt that is not cached is read as by a model that needs no checkpoints.
    if (slots_[sequence].tip == nullptr)
        return cache::Placement({}, meter_.costs(), context_.micro_batch_size()).next_call(reading, marks, limit);
    reading.last_checkpoint = last_checkpoint(sequence);
    return placement(reading.end).next_call(reading, marks, limit);
}

void Sequences::read(int sequence, const cache::Prompt& prompt, const cache::Marks& marks, int limit) {
    const TokenSpan tokens = prompt.path().reusable().tokens;
    const cache::Call call = next_call(sequence, tokens, marks, limit);
    const engine::Feed feed{.sequence = sequence,
                            .tokens = tokens.first(call.end).subspan(context_.length(sequence)),
                            .tiles = &prompt.tiles};
    context_.decode({&feed, 1});
    advance(sequence, feed.tokens);
    for (const cache::Mark& mark : call.checkpoints) checkpoint(sequence, mark);
}

bool Sequences::checkpoint(int sequence, const cache::Mark& mark) {
    return slots_[sequence].tip != nullptr && stash_.checkpoint(sequence, slots_[sequence].tip, mark);
}

void Sequences::close(int sequence) {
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

void Sequences::park(int sequence) {
    checkpoint(sequence, {.position = context_.length(sequence), .chance = cache::kCertain, .lasting = false});
    close(sequence);
    release(sequence);
}

int Sequences::erase(const Path& path) {
    copy_held();
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot& slot = slots_[sequence];
        if (slot.idle() && slot.shared_with(path) == count(slot.tokens)) abandon(sequence);
    }
    const int erased = stash_.tree().erase(path);
    archive().collect();
    return erased;
}

bool Sequences::make_room(int cells) {
    while (!fits(cells, context_.lengths())) {
        const std::optional<int> oldest = oldest_free([&](int sequence) { return slots_[sequence].idle(); });
        if (!oldest) return false;
        release(*oldest);
    }
    return true;
}

bool Sequences::tidy() {
    if (save_ends() || file()) return true;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        if (slots_[sequence].idle() && stash_.save_ahead(sequence, slots_[sequence].tip)) return true;
    }
    return stash_.prepare_buffer();
}

bool Sequences::save_ends() {
    if (stash_.copy_held()) return true;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        Slot& slot = slots_[sequence];
        if (!slot.idle()) continue;
        // Idle time is free, so this checkpoint is not weighed.
        const int end = context_.length(sequence);
        if (std::exchange(slot.end_unsaved, false) && end - last_checkpoint(sequence) >= kLeastReply) {
            checkpoint(sequence, {.position = end, .chance = cache::kLikely, .lasting = false});
            return true;
        }
    }
    return false;
}

void Sequences::flush() {
    if (archive().disk() == nullptr) return;
    archive().lift_limit();
    while (save_ends() || file() || archive().await_write()) {
    }
}

// Takes one step towards the disk. Returns whether there was any.
bool Sequences::file() {
    if (archive().write_next()) return true;
    for (int sequence = 0; sequence < count(slots_); ++sequence) {
        const Slot& slot = slots_[sequence];
        if (slot.tip != nullptr && !slot.restore && stash_.save_for_disk(sequence, slot.tip, slot.busy)) return true;
    }
    return false;
}

void Sequences::file_behind() {
    const store::Disk* disk = archive().disk();
    if (disk == nullptr) return;
    archive().collect();
    catching_up_ = stash_.take_pressure() || catching_up_ || disk->now() - filed_at_ > kMostUnfiledSeconds;
    if (!catching_up_) return;
    for (int steps = 0; steps < kMostFilingSteps; ++steps) {
        if (!archive().is_ready()) return;
        if (file()) continue;
        catching_up_ = false;
        filed_at_ = disk->now();
        return;
    }
}

// Keeps the state at the end of a sequence, if that is worth the copy.
void Sequences::offer_checkpoint(int sequence, double chance) {
    const int end = context_.length(sequence);
    if (placement(end).worth_copying(chance, end - last_checkpoint(sequence))) {
        checkpoint(sequence, {.position = end, .chance = chance, .lasting = false});
    }
}

// Leaves what an idle sequence holds in the tree, with the chance that a request resumes at its end. Its cells stay in
// the engine.
void Sequences::leave(int sequence, double chance) {
    if (slots_[sequence].tip == nullptr) return;
    offer_checkpoint(sequence, chance);
    stash_.leave(sequence, slots_[sequence].tip);
    slots_[sequence] = {};
}

void Sequences::release(int sequence) {
    leave(sequence, cache::kLikely);
    context_.clear(sequence);
}

}  // namespace reprise::scheduler
