// What is kept between requests.
#include <fmt/ranges.h>

#include "config/options.h"
#include "config/values.h"

namespace reprise::config {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;

double seconds(Text milliseconds) {
    const double value = number(milliseconds);
    if (value < 0 || value > kAny)
        throw InvalidInput(fmt::format("must be a time in milliseconds, not {}", milliseconds));
    return value / 1e3;
}

// An unset shell variable must not stand for the user's real cache.
void set_cache_folder(Config& config, Text path) {
    if (path.empty()) throw InvalidInput("must name a folder");
    config.model.cache.folder = path;
}

std::size_t budget(Text mebibytes) {
    const int size = whole(mebibytes, -1);
    return size < 0 ? std::numeric_limits<std::size_t>::max() : size * kMiB;
}

}  // namespace

// clang-format off
std::vector<Option> cache_options() {
    return {
        {"-cram --cache-ram", "MIB", "RAM for saved state; -1 is no limit (default: a third of what is free)",
         [](Config& c, Text v) { c.model.cache.ram = budget(v); }},
        {"--cache-disk", "MIB", "disk for saved state; 0 is off, -1 no limit (default: a quarter of what is free, up to 64 GiB)",
         [](Config& c, Text v) { c.model.cache.disk = budget(v); }},
        {"--cache-dir", "FOLDER", "where that state is kept (default: reprise, in the user's cache folder)",
         set_cache_folder},
        {"--pin-token-ms", "MS", "assume this cost of a prompt token (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.token = seconds(v); }},
        {"--pin-split-ms", "MS", "assume this cost of one more engine call (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.split = seconds(v); }},
        {"--pin-copy-ms", "MS", "assume this cost of copying a MiB of state (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.byte = seconds(v) / kMiB; }},
        {"--pin-read-ms", "MS", "assume this cost of reading a MiB of state from disk (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.read = seconds(v) / kMiB; }},
        {"--no-recall", "", "take earlier replies and tools as the client sends them",
         [](Config& c, Text /*unused*/) { c.model.chat.recall = false; }},
        {"--no-work-ahead", "", "compute nothing between requests",
         [](Config& c, Text /*unused*/) { c.model.chat.works_ahead = false; }},
        {"--keep-billing-header", "", "leave Claude Code's billing line in the prompt",
         [](Config& c, Text /*unused*/) { c.model.chat.keeps_billing_header = true; }},
    };
}
// clang-format on

}  // namespace reprise::config
