#include "base/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/terminal.h"

namespace reprise {
namespace {

using Content = ProgressBar::Content;

// A line that wraps cannot be redrawn. This margin also holds the ^C that a terminal echoes.
constexpr std::size_t kMargin = 3;

struct BarForm {
    std::size_t bar_width = 0;
    bool has_details = false;
};

std::string in_form(const Content& content, BarForm form) {
    std::string text = content.label;
    if (content.share) {
        const double share = std::clamp(*content.share, 0.0, 1.0);
        const std::string filled(static_cast<std::size_t>(share * static_cast<double>(form.bar_width)), '#');
        if (form.bar_width > 0) text += fmt::format(" [{:<{}}]", filled, form.bar_width);
        text += fmt::format(" {}%", static_cast<int>(100 * share));
    }
    if (form.has_details && !content.details.empty()) text += ", " + content.details;
    return text;
}

// The first `shown` are named, and the others counted.
std::string in_a_row(const std::vector<Content>& all, std::size_t shown, BarForm first, BarForm others) {
    std::string line = in_form(all.front(), first);
    for (std::size_t i = 1; i < shown; ++i) line += " | " + in_form(all[i], others);
    if (shown < all.size()) line += fmt::format(" | {} more", all.size() - shown);
    return line;
}

// The oldest work with a known share goes first, and is the last to lose its bar and its details.
std::string fitted_line(std::vector<Content> all, std::size_t width) {
    if (all.empty()) return "";
    std::ranges::stable_partition(all, [](const Content& content) { return content.share.has_value(); });
    for (const BarForm form : {BarForm{30, true}, BarForm{20, true}, BarForm{10, true}}) {
        if (std::string line = in_a_row(all, all.size(), form, form); line.size() <= width) return line;
    }
    for (const BarForm form : {BarForm{10, true}, BarForm{0, true}, BarForm{10, false}, BarForm{0, false}}) {
        for (std::size_t shown = all.size(); shown > 0; --shown) {
            if (std::string line = in_a_row(all, shown, form, {}); line.size() <= width) return line;
        }
    }
    return in_form(all.front(), {}).substr(0, width);
}

struct LastLine {
    void draw() REQUIRES(mutex) {
        const std::size_t columns = has_ended ? 0 : os::terminal_columns();
        std::vector<Content> all;
        all.reserve(bars.size());
        for (const auto& [place, content] : bars) all.push_back(content);
        replace(columns > kMargin ? fitted_line(std::move(all), columns - kMargin) : "");
    }

    void replace(std::string text) REQUIRES(mutex) {
        if (text != drawn) os::rewrite_terminal_line(text);
        drawn = std::move(text);
    }

    Mutex mutex;
    std::map<std::uint64_t, Content> bars GUARDED_BY(mutex);
    std::uint64_t places GUARDED_BY(mutex) = 0;
    std::string drawn GUARDED_BY(mutex);
    bool has_ended GUARDED_BY(mutex) = false;
};

// It is never destroyed, since a detached thread may log while the process exits.
LastLine& last_line() {
    static auto* const kLine = new LastLine;
    return *kLine;
}

}  // namespace

void ProgressBar::show(Content content) {
    LastLine& line = last_line();
    const Lock lock(line.mutex);
    if (place_ == 0) place_ = ++line.places;
    line.bars[place_] = std::move(content);
    line.draw();
}

void ProgressBar::hide() {
    if (place_ == 0) return;
    LastLine& line = last_line();
    const Lock lock(line.mutex);
    line.bars.erase(std::exchange(place_, 0));
    line.draw();
}

void write_above_progress_bars(const std::function<void()>& write, bool redraws) {
    LastLine& line = last_line();
    const Lock lock(line.mutex);
    line.replace("");
    write();
    if (redraws && !line.bars.empty()) line.draw();
}

void end_progress_bars() {
    LastLine& line = last_line();
    const Lock lock(line.mutex);
    line.has_ended = true;
    line.replace("");
}

}  // namespace reprise
