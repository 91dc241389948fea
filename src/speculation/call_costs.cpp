#include "speculation/call_costs.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "speculation/settings.h"
#include "types/token.h"

namespace reprise::speculation {
namespace {

constexpr double kHope = 0.8;
// Larger calls are expensive to try, so they are hoped to be only a little better by the token than the smaller ones.
constexpr int kMaxSmallCall = 4;
constexpr double kHopeOfLarge = 0.9;
constexpr double kLowSlope = 0.3;
constexpr double kSlopeFade = 0.99;
// A size that is used this often in a row gives way to a close rival, or one lucky measurement would stand for ever.
constexpr int kHabit = 12;
constexpr double kHabitSurcharge = 1.2;
constexpr double kLevelPace = 0.3;
constexpr double kMaxEvidence = 12;
constexpr double kEvidenceFade = 0.997;  // Evidence fades by this factor with each call.
constexpr double kEvidenceOfGuess = 0.15;
// The factors by which one call can seem off: for a size that is known, and for a new one.
constexpr double kMaxSurprise = 1.25;
constexpr double kMaxFirstSurprise = 4;

}  // namespace

CallCosts::CallCosts(const cache::Costs& guess)
    : level_(std::max(guess.call(1), 1e-9)), slope_(kHope * guess.token / level_), hoped_slope_(slope_) {
    for (const int most : {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, kLongestDraft + 1})
        bands_.push_back({.most = most});
}

int CallCosts::band_of(int tokens) const {
    return static_cast<int>(std::ranges::lower_bound(bands_.begin(), bands_.end() - 1, tokens, {}, &Band::most) -
                            bands_.begin());
}

double CallCosts::of(int tokens) const {
    const bool is_habit = streak_ >= kHabit && last_band_ > 0 && band_of(tokens) == last_band_;
    return expected(tokens) * (is_habit ? kHabitSurcharge : 1);
}

void CallCosts::record(int tokens, double seconds) {
    const int index = band_of(tokens);
    Band& band = bands_[index];
    if (!std::exchange(band.warm, true)) return;  // It has paid for page faults and compiled shaders.

    // Disturbances only add time, so one call that is this fast proves the level wrong.
    if (kMaxFirstSurprise * seconds < level_) level_ *= seconds / expected(tokens);

    const double limit = std::max(kMaxSurprise, kMaxFirstSurprise / (1 + band.evidence));
    const double surprise = std::clamp(seconds / expected(tokens), 1 / limit, limit);
    const bool is_switch = std::exchange(last_band_, index) != index;
    streak_ = is_switch ? 0 : streak_ + 1;
    // The first band is the unit of the others.
    const double own_share = index > 0 && (is_switch || band.evidence < 1) ? 1 / (1 + band.evidence) : 0;
    band.measured = std::pow(band.measured, 1 - own_share) * std::pow(band.believed * surprise, own_share);
    level_ *= std::pow(surprise, kLevelPace * (1 - own_share));
    for (Band& other : bands_) other.evidence *= &other == &band ? 1 : kEvidenceFade;
    if (own_share > 0 || index == 0) band.evidence = std::min(kMaxEvidence, band.evidence + 1);
    update_beliefs();
}

void CallCosts::update_beliefs() {
    if (hoped_slope_ > kLowSlope) hoped_slope_ *= kSlopeFade;
    std::optional<double> best_slope;  // It is the best among the smaller sizes that are known.
    for (int i = 1; i < count(bands_); ++i) {
        const Band& below = bands_[i - 1];
        Band& band = bands_[i];
        const double slope = best_slope && band.most > kMaxSmallCall ? kHopeOfLarge * *best_slope : hoped_slope_;
        const double hoped = std::max((1 + (slope * (band.most - 1))) / guess(band.most),
                                      below.believed * guess(below.most) / guess(below.most + 1));
        const double trust = band.evidence / (band.evidence + kEvidenceOfGuess);
        band.believed = std::pow(hoped, 1 - trust) * std::pow(band.measured, trust);
        if (band.evidence < kEvidenceOfGuess) continue;
        const double own_slope = ((band.believed * guess(band.most)) - 1) / (band.most - 1);
        best_slope = std::min(own_slope, best_slope.value_or(own_slope));
    }
}

}  // namespace reprise::speculation
