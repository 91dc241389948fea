#include "store/quota.h"

#include <algorithm>

namespace reprise::store {
namespace {

// Reviews take at most this share of the time.
constexpr double kReviewShare = 0.005;

}  // namespace

Quota::Quota(std::size_t budget, Survey survey, std::size_t slack_divisor, IsSpared is_spared)
    : budget_(budget), slack_divisor_(slack_divisor), survey_(std::move(survey)), is_spared_(std::move(is_spared)) {}

bool Quota::make_room(std::size_t bytes) {
    if (bytes > budget_) return false;
    if (used_ > budget_ - bytes) trim(bytes);
    used_ += bytes;
    grown_ = true;
    return true;
}

void Quota::review() {
    if (grown_ && kReviewShare * since_survey_.seconds() > survey_seconds_) trim();
}

void Quota::trim(std::size_t wanted) {
    since_survey_ = {};
    std::vector<File> files = survey_();
    survey_seconds_ = since_survey_.seconds();
    grown_ = false;
    used_ = total_bytes(files);
    const std::size_t limit = budget_ - wanted;
    if (used_ <= limit) return;

    std::ranges::sort(files, {}, &File::last_used);
    const auto spared = std::ranges::stable_partition(files, std::not_fn(is_spared_));
    for (auto file = files.begin(); file != files.end(); ++file) {
        const std::size_t slack = file < spared.begin() ? budget_ / slack_divisor_ : 0;
        if (used_ + slack <= limit) break;
        remove_file(file->path);
        used_ -= file->bytes;
    }
}

}  // namespace reprise::store
