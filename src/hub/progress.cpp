#include "hub/progress.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace reprise::hub {
namespace {

constexpr double kFrameSeconds = 0.1;

// How many of `parts` equal parts are done.
std::uint64_t done(std::uint64_t parts, std::uint64_t bytes, std::uint64_t size) {
    return size > 0 ? std::min(parts, parts * bytes / size) : 0;
}

}  // namespace

Progress::Progress(std::string name, std::uint64_t start, std::optional<std::uint64_t> size)
    : name_(std::move(name)), start_(start), size_(size.value_or(0)), reached_(start) {
    spdlog::info("downloading {}{}{}", name_, size ? ", " + describe_size(size_) : "",
                 start > 0 ? ", resumed at " + describe_size(start) : "");
}

void Progress::reach(std::uint64_t bytes) {
    if (!since_drawn_ || since_drawn_->seconds() >= kFrameSeconds || bytes == size_) draw(bytes);
    if (done(4, bytes, size_) > done(4, reached_, size_)) spdlog::info("{}: {}%", name_, done(100, bytes, size_));
    reached_ = bytes;
}

void Progress::draw(std::uint64_t bytes) {
    const double speed = static_cast<double>(bytes - start_) / std::max(elapsed_.seconds(), kFrameSeconds);
    ProgressBar::Content content{
        .label = "download",
        .details = fmt::format("{}, {}/s", describe_size(bytes), describe_size(static_cast<std::uint64_t>(speed)))};
    if (size_ > 0) content.share = static_cast<double>(bytes) / static_cast<double>(size_);
    if (size_ > bytes && speed > 0)
        content.details +=
            fmt::format(", {} left", describe_duration(std::ceil(static_cast<double>(size_ - bytes) / speed)));
    bar_.show(std::move(content));
    since_drawn_ = Stopwatch();
}

}  // namespace reprise::hub
