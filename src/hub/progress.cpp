#include "hub/progress.h"

#include <spdlog/details/os.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <iostream>

namespace reprise::hub {
namespace {

constexpr std::chrono::milliseconds kFrame{100};
constexpr std::uint64_t kBarWidth = 30;

double mebibytes(std::uint64_t bytes) { return static_cast<double>(bytes) / (1U << 20U); }

// How many of `parts` equal parts are done.
std::uint64_t done(std::uint64_t parts, std::uint64_t bytes, std::uint64_t size) {
    return size > 0 ? std::min(parts, parts * bytes / size) : 0;
}

}  // namespace

Progress::Progress(std::string name, std::uint64_t start, std::optional<std::uint64_t> size)
    : name_(std::move(name)),
      start_(start),
      size_(size.value_or(0)),
      reached_(start),
      has_terminal_(spdlog::details::os::in_terminal(stderr)) {
    spdlog::info("downloading {}{}{}", name_, size ? fmt::format(", {:.1f} MiB", mebibytes(size_)) : "",
                 start > 0 ? fmt::format(", resumed at {:.1f} MiB", mebibytes(start)) : "");
}

Progress::~Progress() {
    if (drawn_) std::cerr << '\n';
}

void Progress::reach(std::uint64_t bytes) {
    if (has_terminal_) {
        if (!drawn_ || Clock::now() - *drawn_ >= kFrame || bytes == size_) draw(bytes);
    } else if (done(4, bytes, size_) > done(4, reached_, size_)) {
        spdlog::info("{}: {}%", name_, done(100, bytes, size_));
    }
    reached_ = bytes;
}

void Progress::draw(std::uint64_t bytes) {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> elapsed = std::max<Clock::duration>(now - began_, kFrame);
    const std::string bar = fmt::format("[{:<{}}] {:3}% ", std::string(done(kBarWidth, bytes, size_), '#'), kBarWidth,
                                        done(100, bytes, size_));
    std::cerr << fmt::format("\r{}{:9.1f} MiB {:7.1f} MiB/s", size_ > 0 ? bar : "", mebibytes(bytes),
                             mebibytes(bytes - start_) / elapsed.count());
    drawn_ = now;
}

}  // namespace reprise::hub
