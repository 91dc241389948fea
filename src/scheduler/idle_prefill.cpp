#include "scheduler/idle_prefill.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace reprise::scheduler {
namespace {

constexpr std::size_t kMaxPredictions = 4;

int end_of(const cache::PredictedPrompt& predicted) { return count(predicted.prompt.tokens) - 1; }

bool is_offer(const cache::PredictedPrompt& predicted) { return predicted.on_ready != nullptr; }

}  // namespace

void IdlePrefill::add(cache::PredictedPrompt predicted, kv::KvManager& sequences) {
    drop_outdated(predicted.prompt.path(), sequences);
    if (predictions_.size() == kMaxPredictions) {
        // To lose an offer costs a whole history, so the oldest other forecast goes first.
        const auto offers = std::ranges::find_if(predictions_, is_offer);
        predictions_.erase(std::prev(offers == predictions_.begin() ? predictions_.end() : offers));
    }
    const auto place = predicted.on_ready ? std::ranges::find_if(predictions_, is_offer) : predictions_.begin();
    predictions_.insert(place, std::move(predicted));
}

void IdlePrefill::drop_outdated(const Path& newer, kv::KvManager& sequences) {
    pause(sequences);
    predictions_.remove_if(
        [&](const cache::PredictedPrompt& old) { return newer.shared_with(old.prompt.path()) >= old.fork; });
}

void IdlePrefill::clear(kv::KvManager& sequences) {
    pause(sequences);
    predictions_.clear();
}

void IdlePrefill::pause(kv::KvManager& sequences) {
    if (!run_) return;
    sequences.close(run_->sequence);
    const int end = end_of(predictions_.front());
    spdlog::info("ahead: prompt {}, reused {}, computed {}, {:.3f} s{}", end, run_->reused,
                 run_->position - run_->reused, run_->watch.seconds(), run_->position < end ? "; interrupted" : "");
    run_.reset();
}

std::optional<IdlePrefill::Run> IdlePrefill::start(const cache::PredictedPrompt& predicted,
                                                   kv::KvManager& sequences) const {
    const Path path = predicted.prompt.path();
    const cache::PromptStructure& structure = predicted.prompt.structure;
    const kv::CacheLookup lookup = sequences.look_up(path);
    const cache::Match& match = lookup.match;
    const int done = is_offer(predicted) ? match.resume : match.known;
    if (end_of(predicted) - done < predicted.min_work) return std::nullopt;
    const auto own = predicted.doubtful ? std::nullopt : std::optional(path.first(predicted.fork));
    if ((predicted.doubtful && match.evicted) || !sequences.can_swap_out_idle(own)) return std::nullopt;

    // That it leaves a known path says nothing of what clients do.
    Run run{.hints = cache::checkpoint_hints(structure, count(path.tokens), 0, match.resume)};
    const std::optional<int> sequence = sequences.open(
        {.prompt = path, .lookup = lookup, .hints = &run.hints, .in_conversation = structure.has_history()});
    if (!sequence) return std::nullopt;
    run.sequence = *sequence;
    run.position = run.reused = context_.length(*sequence);
    return run;
}

void IdlePrefill::load(Run& run, kv::KvManager& sequences) {
    if (sequences.load(run.sequence, kv::kIdleTimeout) == kv::Loading::failed) {
        run_.reset();
    } else {
        run.position = run.reused = context_.length(run.sequence);
    }
}

bool IdlePrefill::advance(kv::KvManager& sequences, int limit) {
    if (predictions_.empty()) return false;
    const cache::PredictedPrompt& predicted = predictions_.front();
    if (!run_) run_ = start(predicted, sequences);
    if (run_ && sequences.is_loading(run_->sequence)) {
        load(*run_, sequences);
        return true;
    }
    if (run_) {
        sequences.read(run_->sequence, predicted.prompt, run_->hints, limit);
        computed_ += context_.length(run_->sequence) - run_->position;
        run_->position = context_.length(run_->sequence);
        if (run_->position < end_of(predicted)) return true;
    }
    const bool is_ready =
        is_offer(predicted) && (run_ || sequences.look_up(predicted.prompt.path()).match.resume >= end_of(predicted));
    if (is_ready) predicted.on_ready();
    pause(sequences);
    predictions_.pop_front();
    return true;
}

}  // namespace reprise::scheduler
