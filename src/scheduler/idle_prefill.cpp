#include "scheduler/idle_prefill.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/units.h"

namespace reprise::scheduler {
namespace {

constexpr std::size_t kMaxPredictions = 8;
constexpr std::size_t kMaxScopes = 1024;

int end_of(const cache::PredictedPrompt& predicted) { return count(predicted.prompt.tokens) - 1; }

bool is_offer(const cache::PredictedPrompt& predicted) { return predicted.on_ready != nullptr; }

}  // namespace

void IdlePrefill::add(cache::PredictedPrompt predicted) {
    drop_outdated(predicted.prompt.path());
    if (!predicted.deferring.empty())
        predictions_.remove_if([&](const cache::PredictedPrompt& old) { return old.deferring == predicted.deferring; });
    if (predicted.prompt.tokens.empty()) return;
    if (predictions_.size() == kMaxPredictions) {
        // To lose an offer costs a whole history, so the oldest other prediction goes first.
        const auto offers = std::ranges::find_if(predictions_, is_offer);
        predictions_.erase(std::prev(offers == predictions_.begin() ? predictions_.end() : offers));
    }
    const auto place = predicted.on_ready ? std::ranges::find_if(predictions_, is_offer) : predictions_.begin();
    predictions_.insert(place, std::move(predicted));
}

void IdlePrefill::drop_outdated(const Path& newer) {
    pause();
    predictions_.remove_if(
        [&](const cache::PredictedPrompt& old) { return newer.shared_with(old.prompt.path()) >= old.fork; });
}

void IdlePrefill::clear() {
    pause();
    predictions_.clear();
}

int IdlePrefill::claim(const Scope& scope) {
    const auto found = unclaimed_.extract(scope);
    return found ? found.mapped() : 0;
}

void IdlePrefill::pause() {
    if (!run_) return;
    const int end = end_of(predictions_.front());
    spdlog::info("ahead: prompt {}, reused {}, computed {}; idle prefill {}{}", end, run_->reused,
                 run_->position - run_->reused, describe_duration(run_->watch.seconds()),
                 run_->position < end ? "; interrupted" : "");
    run_.reset();
}

bool IdlePrefill::start(const cache::PredictedPrompt& predicted) {
    const Path path = predicted.prompt.path();
    const cache::PromptStructure& structure = predicted.prompt.structure;
    const kv::CacheLookup lookup = kv_.look_up(path);
    const cache::Match& match = lookup.match;
    const int done = is_offer(predicted) ? match.resume : match.known;
    if (end_of(predicted) - done < predicted.min_work) return true;
    const auto own = predicted.doubtful ? std::nullopt : std::optional(path.first(predicted.fork));
    const bool would_be_lost = predicted.doubtful && match.evicted && predicted.deferring.empty();
    if (would_be_lost || !kv_.can_swap_out_idle(own)) return true;

    // A predicted prompt's divergence is no sign that a client will branch there, so it gets no checkpoint.
    Run run{.hints = cache::checkpoint_hints(structure, count(path.tokens), 0, match.resume)};
    const kv::LeaseRequest wanted{
        .prompt = path, .lookup = lookup, .hints = run.hints, .in_conversation = structure.has_history()};
    if (kv_.awaits_disk(wanted)) return false;
    run.lease = kv_.acquire(wanted);
    if (!run.lease) return true;
    run.position = run.reused = run.lease->length();
    run_ = std::move(run);
    return true;
}

bool IdlePrefill::advance(int limit) {
    if (predictions_.empty()) return false;
    const cache::PredictedPrompt& predicted = predictions_.front();
    if (!run_ && !start(predicted)) {
        kv_.await_write();
        return true;
    }
    if (run_ && run_->lease->is_restoring()) {
        const bool has_failed = run_->lease->continue_restore(kv::kIdleTimeout) == kv::RestoreStatus::failed;
        run_->position = run_->reused = run_->lease->length();
        if (has_failed) run_.reset();
        return true;
    }
    if (run_) {
        run_->lease->prefill(predicted.prompt, run_->hints, limit);
        const int tokens = run_->lease->length() - run_->position;
        computed_ += tokens;
        if (unclaimed_.size() == kMaxScopes) unclaimed_.erase(unclaimed_.begin());
        unclaimed_[predicted.prompt.scope] += tokens;
        run_->position = run_->lease->length();
        if (run_->position < end_of(predicted)) return true;
    }
    const bool is_ready =
        is_offer(predicted) && (run_ || kv_.look_up(predicted.prompt.path()).match.resume >= end_of(predicted));
    if (is_ready) predicted.on_ready();
    pause();
    predictions_.pop_front();
    return true;
}

}  // namespace reprise::scheduler
