#include "speculation/acceptance.h"

#include <cmath>

namespace reprise::speculation {
namespace {

// These are variances of log-odds: at the server's start, and what a trial adds for the server and for a reply.
constexpr double kFirstDoubt = 0.5;
constexpr double kServerDrift = 0.0003;
constexpr double kReplyDrift = 0.001;

constexpr double kUsualChance = 0.75;
constexpr double kAssumedTrials = 3;
constexpr double kMostTrials = 33;
// No run of hits makes a draft certain.
constexpr double kHighestChance = 0.999;

}  // namespace

Acceptance::Acceptance(const Chances& assumed, double doubt)
    : doubt_(doubt), drift_(kServerDrift), usual_chance_(kUsualChance), usual_trials_(kAssumedTrials) {
    for (const double chance : assumed)
        grades_.push_back({.log_odds = std::log(chance / (1 - chance)), .variance = kFirstDoubt});
}

Acceptance Acceptance::fresh() const {
    Acceptance copy = *this;
    for (Estimate& grade : copy.grades_) grade.variance = doubt_;
    copy.all_.variance = doubt_;
    copy.drift_ = kReplyDrift;
    copy.usual_trials_ = kAssumedTrials;
    return copy;
}

double Acceptance::chance(int grade) const {
    return std::min(kHighestChance, 1 / (1 + std::exp(-grades_.at(grade).log_odds - all_.log_odds)));
}

// This is a Kalman filter's step for a logistic model.
void Acceptance::add_trial(int grade, bool is_hit) {
    const double expected = chance(grade);
    const double information = expected * (1 - expected);
    Estimate& own = grades_.at(grade);
    const double spread = 1 + (information * (own.variance + all_.variance));
    const double surprise = is_hit && expected == kHighestChance ? 0 : (is_hit ? 1 : 0) - expected;
    for (Estimate* estimate : {&own, &all_}) {
        estimate->log_odds += estimate->variance * surprise / spread;
        estimate->variance -= estimate->variance * estimate->variance * information / spread;
        estimate->variance = std::min(std::max(kFirstDoubt, doubt_), estimate->variance + drift_);
    }
    usual_trials_ = std::min(kMostTrials, usual_trials_ + 1);
    usual_chance_ = std::min(0.99, std::lerp(usual_chance_, is_hit ? 1.0 : 0.0, 1 / usual_trials_));
}

void Acceptance::score(const Guess& guess, TokenSpan truth) {
    const int right = common_prefix(guess.tokens, truth);
    for (int i = 0; i < std::min({right + 1, count(guess.tokens), count(truth)}); ++i)
        add_trial(guess.grades[i], i < right);
}

}  // namespace reprise::speculation
