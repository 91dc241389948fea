#include "chat/pattern.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::chat {
namespace {

constexpr char kWord = '\x01';
// Text is held back while it may be a marker, so a run of blanks or letters has to end.
constexpr std::size_t kLongestRun = 64;
constexpr std::size_t kLongestName = 256;

bool in_word(char c) { return is_letter_or_digit(c) || c == '_' || c == '-'; }

std::size_t run_length(std::string_view text, bool (*belongs)(char)) {
    text = text.substr(0, kLongestRun);
    return std::ranges::find_if_not(text, belongs) - text.begin();
}

}  // namespace

Pattern::Pattern(std::string_view sample) : sample_(sample) {
    for (const char c : sample) {
        const bool digit = c >= '0' && c <= '9';
        if (!is_blank(c) && !(digit && shape_.ends_with(kWord))) shape_ += digit ? kWord : c;
    }
}

Match Pattern::match(std::string_view text, Flow flow) const {
    std::size_t at = 0;
    for (const char expected : shape_) {
        at += run_length(text.substr(at), is_blank);
        const std::size_t word = expected == kWord ? run_length(text.substr(at), in_word) : 0;
        if (at + word == text.size()) return {.fit = undecided(flow)};
        if (word == 0 && (expected == kWord || text[at] != expected)) return {};
        at += std::max<std::size_t>(word, 1);
    }
    return {.fit = Fit::yes, .size = at};
}

Match match_first(std::span<const Pattern> patterns, std::string_view text, Flow flow) {
    for (const Pattern& pattern : patterns) {
        if (const Match match = pattern.match(text, flow); match.fit != Fit::no) return match;
    }
    return {};
}

Fit fit_exactly(std::string_view marker, std::string_view text, Flow flow) {
    if (text.starts_with(marker)) return Fit::yes;
    return marker.starts_with(text) ? undecided(flow) : Fit::no;
}

Named match_name(const Pattern& before, std::span<const Pattern> afters, std::string_view text, Flow flow) {
    const Match opened = before.match(text, flow);
    if (opened.fit != Fit::yes) return {.fit = opened.fit};
    const std::string_view room = text.substr(opened.size, kLongestName);
    const std::string ends = afters.front().empty() ? "<{(\n" : std::string{'\n', '<', afters.front().first()};
    const std::size_t end = room.find_first_of(ends, room.find_first_not_of(kBlanks));
    if (end == std::string_view::npos) return {.fit = room.size() < kLongestName ? undecided(flow) : Fit::no};
    const std::string_view name = trim(room.substr(0, end));
    const Match closed = name.empty() ? Match() : match_first(afters, text.substr(opened.size + end), flow);
    return {.fit = closed.fit, .name = name, .size = opened.size + end + closed.size};
}

}  // namespace reprise::chat
