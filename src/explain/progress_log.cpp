#include "explain/progress_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "explain/log_lines.h"

namespace reprise::explain {
namespace {

using scheduler::Status;

// Lines thin out as a request ages, until they are this far apart.
constexpr double kLongestSilence = 60;
constexpr double kSilenceForEachSecond = 0.25;

ProgressSettings progress_settings;

// What a request is doing, for its line and for its bar.
struct Activity {
    std::string line;
    ProgressBar::Content bar;
};

std::string in_whole_seconds(double seconds) { return describe_duration(std::max(1.0, std::round(seconds))); }

Activity restoring(const std::string& name, const Watch::State& state) {
    const std::string time = in_whole_seconds(state.in_status.seconds());
    return {.line = fmt::format("{} restores: reading its state from disk, {} so far", name, time),
            .bar = {.label = name + " reads the disk", .details = time}};
}

Activity prefilling(const std::string& name, const Watch::State& state, const PrefillPace& pace) {
    const scheduler::Progress& progress = state.latest;
    const int reused = std::min(progress.reused, progress.done);
    const int tokens = std::max(1, progress.total - reused);
    const double share = static_cast<double>(progress.done - reused) / tokens;
    std::string details;
    if (const auto speed = pace.speed()) details += ", " + describe_speed(*speed);
    if (const auto left = pace.seconds_left(std::min(state.since_latest.seconds(), state.in_status.seconds())))
        details += fmt::format(", {} left", in_whole_seconds(*left));
    return {
        .line = fmt::format("{} prefills: {}% of {} tokens{}", name, static_cast<int>(100 * share), tokens, details),
        .bar = {.label = name, .share = share, .details = details.empty() ? "" : details.substr(2)}};
}

Activity decoding(const std::string& name, const Watch::State& state) {
    const std::string speed = describe_speed((state.generated - 1) / std::max(1e-3, state.since_first_token.seconds()));
    return {.line = fmt::format("{} decodes: {} tokens so far, {}", name, state.generated, speed),
            .bar = {.label = fmt::format("{}: {} tokens", name, state.generated), .details = speed}};
}

}  // namespace

void configure_progress(const ProgressSettings& settings) { progress_settings = settings; }

bool ProgressLog::Entry::is_due() const {
    const double silence = std::min(kLongestSilence, kSilenceForEachSecond * last_line);
    return age.seconds() - last_line >= std::max<double>(progress_settings.seconds, silence);
}

void ProgressLog::add(const std::shared_ptr<Watch>& watch, Facts facts) {
    Entry& entry = entries_[watch->id()];
    entry.watch = watch;
    entry.facts = std::move(facts);
}

void ProgressLog::look_at(Watch& watch) {
    const auto found = entries_.find(watch.id());
    if (found == entries_.end()) return;
    Entry& entry = found->second;
    const bool had_started = entry.state.first.has_value();
    entry.state = watch.state();
    if (!entry.state.first) return;
    const scheduler::Progress first = *entry.state.first;
    if (!had_started) {
        spdlog::info("{}", describe_start(watch.id(), first, entry.facts.model));
        entry.last_line = entry.age.seconds();
        entry.pace.add(first);
    }
    entry.pace.add(entry.state.latest);
    look_for_loop(entry, watch);
}

void ProgressLog::look_for_loop(Entry& entry, Watch& watch) {
    const std::string text = watch.take_text();
    if (text.empty() || entry.facts.has_looped) return;
    entry.reply += text;
    if (entry.reply.size() > kBytesForLoops) entry.reply.erase(0, entry.reply.size() - kBytesForLoops);
    const std::optional<Loop> loop = find_loop(entry.reply);
    if (!loop) return;
    entry.facts.has_looped = true;
    spdlog::warn("{}", describe(watch.id(), *loop, entry.facts.settings));
}

bool ProgressLog::remove(Watch& watch) {
    look_at(watch);
    const auto removed = entries_.extract(watch.id());
    if (entries_.empty()) queue_bar_.hide();
    return removed && removed.mapped().facts.has_looped;
}

void ProgressLog::update() {
    std::erase_if(entries_, [](const auto& item) { return item.second.watch.expired(); });
    for (const auto& [id, entry] : entries_) {
        if (const std::shared_ptr<Watch> watch = entry.watch.lock()) look_at(*watch);
    }
    if (progress_settings.seconds == 0) return;
    for (auto& [id, entry] : entries_) show_progress(id, entry);
    show_queue();
}

void ProgressLog::show_progress(std::uint64_t id, Entry& entry) {
    const Watch::State& state = entry.state;
    if (state.status == Status::waiting || (state.status == Status::running && !state.first)) {
        entry.bar.hide();
        return;
    }
    const std::string name = fmt::format("request {}", id);
    Activity activity = state.generated > 0 ? decoding(name, state) : prefilling(name, state, entry.pace);
    if (state.status == Status::restoring) activity = restoring(name, state);
    if (progress_settings.has_bars) entry.bar.show(std::move(activity.bar));
    if (!entry.is_due()) return;
    spdlog::info("{}", activity.line);
    entry.last_line = entry.age.seconds();
}

// Hundreds may wait, so the oldest speaks for all.
void ProgressLog::show_queue() {
    const auto waits = [](const auto& item) { return item.second.state.status == Status::waiting; };
    const auto oldest = std::ranges::find_if(entries_, waits);
    if (oldest == entries_.end()) {
        queue_bar_.hide();
        return;
    }
    const auto waiting = static_cast<std::size_t>(std::ranges::count_if(entries_, waits));
    if (progress_settings.has_bars) queue_bar_.show({.label = fmt::format("{} waiting", waiting)});
    if (!oldest->second.is_due()) return;
    spdlog::info("request {} waits: {} so far, with {} running and {} waiting", oldest->first,
                 in_whole_seconds(oldest->second.state.in_status.seconds()), entries_.size() - waiting, waiting);
    for (auto& item : entries_) {
        if (waits(item)) item.second.last_line = item.second.age.seconds();
    }
}

}  // namespace reprise::explain
