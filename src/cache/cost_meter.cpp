#include "cache/cost_meter.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace reprise::cache {
namespace {

constexpr int kFewestTokens = 4;  // Smaller calls take other kernels.
constexpr double kFade = 0.7;
// One call can count as at most this many times slower than expected.
constexpr double kMaxSurprise = 2;
// Without it, two noisy calls of equal duration would make tokens look free.
constexpr double kMinTokenShare = 0.05;
// Smaller reads are mostly fixed cost.
constexpr std::size_t kMinRead = std::size_t{1} << 20U;

int size_class(int tokens) { return std::ilogb(tokens); }

}  // namespace

void CostMeter::record_call(int tokens, double seconds) {
    record_upper_bound(tokens, seconds);
    if (tokens > 1 && tokens < kFewestTokens) return;
    const Sample call{.size = static_cast<double>(tokens), .seconds = seconds};
    const double per_token = best_case().token;
    Sample& fastest = fastest_.try_emplace(size_class(tokens), call).first->second;
    if (call.fixed_part(per_token) < fastest.fixed_part(per_token)) fastest = call;

    if (tokens < short_call_) return;
    const double believed = std::min(seconds, kMaxSurprise * measured().call(tokens));
    recent_ = {.size = (kFade * recent_.size) + tokens, .seconds = (kFade * recent_.seconds) + believed};
    recent_calls_ = (kFade * recent_calls_) + 1;
}

void CostMeter::record_upper_bound(int tokens, double seconds) {
    const auto is_refuted = [&](const auto& entry) {
        return entry.second.size <= tokens && entry.second.seconds > kMaxSurprise * seconds;
    };
    const bool start_is_refuted = std::ranges::any_of(
        fastest_, [&](const auto& entry) { return entry.second.is_from_start && is_refuted(entry); });
    std::erase_if(fastest_, [&](const auto& entry) {
        return is_refuted(entry) || (start_is_refuted && entry.second.is_from_start);
    });
    if (start_is_refuted) {
        recent_ = {};
        recent_calls_ = 0;
    }
    // Without any call to go by, tokens would look free, and no saved state worth reading.
    if (fastest_.empty()) fastest_[size_class(tokens)] = {.size = static_cast<double>(tokens), .seconds = seconds};
}

void CostMeter::end_start() {
    for (Sample& sample : std::views::values(fastest_)) sample.is_from_start = true;
}

void CostMeter::record_copy(std::size_t bytes, int runs, double seconds) {
    if (2 * costs().scattering(runs) > seconds) return;  // Such a copy says little of what a byte costs.
    const auto size = static_cast<double>(bytes);
    if (2 * size < copy_.size) return;  // Small copies are mostly fixed cost, and would make large ones look slow.
    const double expected = copy_.size > 0 ? copy_.seconds * size / copy_.size : seconds;
    const double risen = (kFade * expected) + ((1 - kFade) * std::min(seconds, kMaxSurprise * expected));
    copy_ = {.size = size, .seconds = std::min(seconds, risen)};
}

void CostMeter::record_read(std::size_t bytes, double seconds) {
    if (bytes < kMinRead) return;
    read_ = {.size = (kFade * read_.size) + static_cast<double>(bytes), .seconds = (kFade * read_.seconds) + seconds};
}

void CostMeter::doubt_reads() { read_.seconds *= kFade; }

// A line through the longest call and the shortest one that the engine treats alike.
Costs CostMeter::best_case() const {
    if (fastest_.empty()) return {};
    const Sample longest = fastest_.rbegin()->second;
    const auto first_batch = fastest_.lower_bound(size_class(kFewestTokens));
    const Sample shortest = first_batch == fastest_.end() ? longest : first_batch->second;
    const double single = fastest_.contains(0) ? fastest_.at(0).seconds : 0;
    const auto first_long = fastest_.lower_bound(size_class(short_call_));
    const bool far_apart = first_long != fastest_.end() && longest.size >= 3 * first_long->second.size;
    const Sample other = far_apart ? first_long->second : shortest;
    const double mean = longest.seconds / longest.size;
    const double slope =
        longest.size > other.size ? (longest.seconds - other.seconds) / (longest.size - other.size) : mean;
    const double token = std::clamp(slope, kMinTokenShare * mean, mean);
    // One slow call tilts the line and makes calls look free, but none is cheaper than that of a single token.
    const double short_split = std::max({0.0, shortest.fixed_part(token), single - token});
    return {
        .token = token, .split = std::max(short_split, other.fixed_part(token)), .short_split = short_split, .byte = 0};
}

Costs CostMeter::measured() const {
    Costs costs = best_case();
    costs.short_call = short_call_;
    if (recent_.size > 0)
        costs.token = std::max(costs.token, (recent_.seconds - (recent_calls_ * costs.split)) / recent_.size);
    if (copy_.size > 0) costs.byte = copy_.seconds / copy_.size;
    return costs;
}

Costs CostMeter::costs() const {
    const Costs costs = measured();
    return {.token = pinned_.token.value_or(costs.token),
            .split = pinned_.split.value_or(costs.split),
            .short_split = pinned_.split.value_or(costs.short_split),
            .byte = pinned_.byte.value_or(costs.byte),
            .read = pinned_.read.value_or(read_.seconds / read_.size),
            .run = pinned_.run.value_or(pinned_.byte ? 0 : run_.value_or(0)),
            .short_call = short_call_};
}

}  // namespace reprise::cache
