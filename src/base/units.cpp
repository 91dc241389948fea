#include "base/units.h"

#include <fmt/format.h>

#include <cmath>

namespace reprise {
namespace {

std::string three_digits(double value) {
    return value < 100 ? fmt::format("{:.3g}", value) : fmt::format("{:.0f}", value);
}

}  // namespace

std::string describe_size(std::uint64_t bytes) {
    auto size = static_cast<double>(bytes);
    for (const char* unit : {"bytes", "KiB", "MiB", "GiB"}) {
        if (std::round(size) < 1024) return fmt::format("{} {}", three_digits(size), unit);
        size /= 1024;
    }
    return three_digits(size) + " TiB";
}

std::string describe_duration(double seconds) {
    if (const auto milliseconds = std::llround(1e3 * seconds); milliseconds < 1000)
        return fmt::format("{} ms", milliseconds);
    const auto whole = std::llround(seconds);
    if (whole < 60) return three_digits(seconds) + " s";
    if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
    return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string describe_speed(double tokens_per_second) { return three_digits(tokens_per_second) + " tokens/s"; }

}  // namespace reprise
