#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace reprise::hub {

// Shows one transfer: as a bar on a terminal, and otherwise as a log line for each quarter.
class Progress {
public:
    Progress(std::string name, std::uint64_t start, std::optional<std::uint64_t> size);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    void reach(std::uint64_t bytes);

private:
    using Clock = std::chrono::steady_clock;

    void draw(std::uint64_t bytes);

    std::string name_;
    std::uint64_t start_;
    std::uint64_t size_;  // Zero if it is unknown.
    std::uint64_t reached_;
    bool has_terminal_;
    Clock::time_point began_ = Clock::now();
    std::optional<Clock::time_point> drawn_;
};

}  // namespace reprise::hub
