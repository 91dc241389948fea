#include "explain/prefill_pace.h"

#include <algorithm>

namespace reprise::explain {
namespace {

constexpr double kRecentSeconds = 10;

}  // namespace

void PrefillPace::add(const scheduler::Progress& progress) {
    if (!recent_.empty() && progress.done < recent_.back().done) recent_.clear();  // It has lost its state.
    if (!recent_.empty() && progress.done == recent_.back().done) return;
    recent_.push_back(progress);
    while (recent_.size() > 2 && progress.seconds - recent_[1].seconds > kRecentSeconds) recent_.pop_front();
}

std::optional<double> PrefillPace::speed() const {
    if (recent_.empty() || recent_.back().seconds <= recent_.front().seconds) return std::nullopt;
    return (recent_.back().done - recent_.front().done) / (recent_.back().seconds - recent_.front().seconds);
}

std::optional<double> PrefillPace::seconds_left(double waited) const {
    if (recent_.empty()) return std::nullopt;
    const scheduler::Progress& last = recent_.back();
    double left = ((last.total - last.done) * last.token_seconds) - waited;
    if (const std::optional<double> measured = speed()) {
        // A wait that is longer than the last call was spent on other requests.
        const double worked = std::min(waited, last.seconds - recent_[recent_.size() - 2].seconds);
        left = ((last.total - last.done) / *measured) - worked;
    }
    return left > 0 ? std::optional(left) : std::nullopt;
}

}  // namespace reprise::explain
