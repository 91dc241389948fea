#include "scheduler/ahead.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace reprise::scheduler {
namespace {

constexpr std::size_t kMostForecasts = 4;

int end_of(const Forecast& forecast) { return count(forecast.prompt.tokens) - 1; }

bool is_offer(const Forecast& forecast) { return forecast.on_ready != nullptr; }

}  // namespace

void WorkAhead::add(Forecast forecast, Sequences& sequences) {
    drop_outdated(forecast.prompt.path(), sequences);
    if (forecasts_.size() == kMostForecasts) {
        // To lose an offer costs a whole history, so the oldest other forecast goes first.
        const auto offers = std::ranges::find_if(forecasts_, is_offer);
        forecasts_.erase(std::prev(offers == forecasts_.begin() ? forecasts_.end() : offers));
    }
    const auto place = forecast.on_ready ? std::ranges::find_if(forecasts_, is_offer) : forecasts_.begin();
    forecasts_.insert(place, std::move(forecast));
}

void WorkAhead::drop_outdated(const Path& newer, Sequences& sequences) {
    pause(sequences);
    forecasts_.remove_if([&](const Forecast& old) { return newer.shared_with(old.prompt.path()) >= old.fork; });
}

void WorkAhead::clear(Sequences& sequences) {
    pause(sequences);
    forecasts_.clear();
}

void WorkAhead::pause(Sequences& sequences) {
    if (!run_) return;
    sequences.close(run_->sequence);
    const int end = end_of(forecasts_.front());
    spdlog::info("ahead: prompt {}, reused {}, computed {}, {:.3f} s{}", end, run_->reused,
                 run_->position - run_->reused, run_->watch.seconds(), run_->position < end ? "; interrupted" : "");
    run_.reset();
}

std::optional<WorkAhead::Run> WorkAhead::start(const Forecast& forecast, Sequences& sequences) const {
    const Path path = forecast.prompt.path();
    const cache::Outline& outline = forecast.prompt.outline;
    const Outlook outlook = sequences.look_up(path);
    const cache::Match& match = outlook.match;
    const int done = is_offer(forecast) ? match.resume : match.known;
    if (end_of(forecast) - done < forecast.least_work) return std::nullopt;
    const auto own = forecast.doubtful ? std::nullopt : std::optional(path.first(forecast.fork));
    if ((forecast.doubtful && match.evicted) || !sequences.can_park_all(own)) return std::nullopt;

    // That it leaves a known path says nothing of what clients do.
    Run run{.marks = cache::mark_prompt(outline, count(path.tokens), 0, match.resume)};
    const std::optional<int> sequence = sequences.open(
        {.prompt = path, .outlook = outlook, .marks = &run.marks, .in_conversation = outline.has_history()});
    if (!sequence) return std::nullopt;
    run.sequence = *sequence;
    run.position = run.reused = context_.length(*sequence);
    return run;
}

void WorkAhead::load(Run& run, Sequences& sequences) {
    if (sequences.load(run.sequence, kIdlePatience) == Loading::failed) {
        run_.reset();
    } else {
        run.position = run.reused = context_.length(run.sequence);
    }
}

bool WorkAhead::advance(Sequences& sequences, int limit) {
    if (forecasts_.empty()) return false;
    const Forecast& forecast = forecasts_.front();
    if (!run_) run_ = start(forecast, sequences);
    if (run_ && sequences.is_loading(run_->sequence)) {
        load(*run_, sequences);
        return true;
    }
    if (run_) {
        sequences.read(run_->sequence, forecast.prompt, run_->marks, limit);
        computed_ += context_.length(run_->sequence) - run_->position;
        run_->position = context_.length(run_->sequence);
        if (run_->position < end_of(forecast)) return true;
    }
    const bool is_ready =
        is_offer(forecast) && (run_ || sequences.look_up(forecast.prompt.path()).match.resume >= end_of(forecast));
    if (is_ready) forecast.on_ready();
    pause(sequences);
    forecasts_.pop_front();
    return true;
}

}  // namespace reprise::scheduler
