#include "api/http/refusal_log.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/text.h"

namespace reprise::api {
namespace {

constexpr std::size_t kLinesInPeriod = 20;
constexpr int kPeriodMinutes = 10;
constexpr std::size_t kLongestShownPath = 200;
constexpr std::size_t kLongestShownReason = 300;
constexpr std::string_view kHiddenSegment = "...";

// The words of routes are short, and have hardly any digits or capitals. Keys and ids have many.
bool is_plain_word(std::string_view segment) {
    const auto within = [&](char first, char last) {
        return std::ranges::count_if(segment, [&](char c) { return c >= first && c <= last; });
    };
    const auto is_allowed = [](char c) { return is_letter_or_digit(c) || c == '_' || c == '-' || c == '.'; };
    return segment.size() <= 20 && within('0', '9') <= 1 && within('A', 'Z') <= 1 &&
           std::ranges::all_of(segment, is_allowed);
}

std::string followed_by(const std::string& line, const RouteHint& hint) {
    return hint.advice.empty() ? line : fmt::format("{}. {}", line, hint.advice);
}

}  // namespace

std::string RefusalLog::without_secrets(std::string_view path) const {
    std::string shown(path.starts_with(settings_.prefix) ? take(path, settings_.prefix.size()) : "");
    std::string masked(path);
    for (const std::string& key : settings_.keys) {
        for (std::size_t at = masked.find(key); !key.empty() && at != std::string::npos; at = masked.find(key, at + 1))
            masked.replace(at, key.size(), key.size(), '*');
    }
    for (std::string_view rest = masked; !rest.empty();) {
        if (shown.size() > kLongestShownPath) return shown.append(kHiddenSegment);
        const std::string_view segment = take(rest, rest.find('/'));
        shown.append(is_plain_word(segment) ? segment : kHiddenSegment).append(take(rest, 1));
    }
    return shown;
}

bool RefusalLog::is_news(const std::string& line) {
    std::size_t lines = 0;
    {
        const Lock lock(mutex_);
        if (period_.seconds() > 60 * kPeriodMinutes) logged_.clear();
        if (logged_.empty()) period_ = {};
        if (logged_.size() > kLinesInPeriod || !logged_.insert(line).second) return false;
        lines = logged_.size();
    }
    if (lines <= kLinesInPeriod) return true;
    spdlog::warn("there are many requests to unknown routes, so for up to {} minutes no more are logged",
                 kPeriodMinutes);
    return false;
}

// The reason may quote the request, so it is escaped and cut short.
void RefusalLog::note_refusal(std::string_view method, std::string_view path, std::string_view reason) {
    const std::string shown = without_secrets(path);
    const std::string line = fmt::format("refused at {}: {:?}", shown, reason.substr(0, kLongestShownReason));
    if (hints_.knows(path)) {
        spdlog::warn("{}", line);
    } else if (is_news(line)) {
        spdlog::warn("{}", followed_by(line, hints_.hint_for(method, shown)));
    }
}

RouteHint RefusalLog::note_unknown_route(std::string_view method, std::string_view path) {
    const std::string shown = without_secrets(path);
    RouteHint hint = hints_.hint_for(method, shown);
    // Browsers and clients probe with GET for what they can do without.
    const bool is_probe = hint.advice.empty() && (method == "GET" || method == "HEAD");
    if (const std::string line = fmt::format("there is no route {} {}", method, shown); is_news(line))
        spdlog::log(is_probe ? spdlog::level::info : spdlog::level::warn, "{}", followed_by(line, hint));
    return hint;
}

}  // namespace reprise::api
