// All work in progress shares the terminal's last line, below the log. Without a terminal nothing is drawn.
// Any thread may call these, but a stopped terminal blocks them, so the engine thread must not draw.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace reprise {

// One piece of work. It is on the line from the first show() until it is destroyed.
class ProgressBar {
public:
    // The texts are ASCII, so that their sizes are their widths.
    struct Content {
        std::string label;
        std::optional<double> share;  // From 0 to 1. Without it there is only text.
        std::string details;          // They are left out where room is short.
    };

    ProgressBar() = default;
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar() { hide(); }

    void show(Content content);
    void hide();

private:
    std::uint64_t place_ = 0;  // Zero while it is hidden.
};

// Clears the line while `write` prints whole lines. Without `redraws`, it stays clear until a bar changes.
void write_above_progress_bars(const std::function<void()>& write, bool redraws);

// Clears the line for good, since the process may end at any moment.
void end_progress_bars();

}  // namespace reprise
