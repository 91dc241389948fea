#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/progress_bar.h"
#include "base/stopwatch.h"

namespace reprise::hub {

// Shows one transfer: as a log line for each quarter, and as a bar on a terminal.
class Progress {
public:
    Progress(std::string name, std::uint64_t start, std::optional<std::uint64_t> size);

    void reach(std::uint64_t bytes);

private:
    void draw(std::uint64_t bytes);

    std::string name_;
    std::uint64_t start_;
    std::uint64_t size_;  // Zero if it is unknown.
    std::uint64_t reached_;
    Stopwatch elapsed_;
    std::optional<Stopwatch> since_drawn_;
    ProgressBar bar_;
};

}  // namespace reprise::hub
