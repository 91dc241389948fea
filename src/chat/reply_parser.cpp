#include "chat/reply_parser.h"

#include <array>
#include <utility>

#include "base/text.h"

namespace reprise::chat {
namespace {

constexpr std::string_view kChannel = "<|channel|>";
constexpr std::string_view kHeaderEnd = "<|message|>";
constexpr std::string_view kPartEnd = "<|end|>";

constexpr auto kTagged = std::to_array<ReplyFormat>({
    {.open = "<think>", .close = "</think>"},
    {.open = "<|channel>thought", .close = "<channel|>"},
    {.open = "[THINK]", .close = "[/THINK]"},
    {.open = "<seed:think>", .close = "</seed:think>"},
    {.open = "<|START_THINKING|>", .close = "<|END_THINKING|>"},
});

}  // namespace

ReplyFormat ReplyFormat::of_template(std::string_view source) {
    if (contains(source, kChannel)) return {.open = "", .close = kPartEnd, .harmony = true};
    for (const ReplyFormat& format : kTagged) {
        if (contains(source, format.close)) return format;
    }
    return kTagged.front();  // Some thinking models have a template that never mentions it.
}

std::vector<std::string_view> ReplyFormat::markers() const {
    return harmony ? std::vector{kChannel, kHeaderEnd, kPartEnd} : std::vector{open, close};
}

ReplyParser::ReplyParser(const ReplyFormat& format, std::string_view prompt)
    : format_(format), state_(State::undecided) {
    if (format.harmony) {
        state_ = State::header;
    } else if (trim_right(prompt).ends_with(format.open)) {
        state_ = State::reasoning;
        skip_blanks_ = true;
    }
}

Delta ReplyParser::feed(std::string_view text) {
    pending_ += text;
    Delta delta;
    while (advance(delta)) {
    }
    return delta;
}

Delta ReplyParser::finish() {
    std::string rest = std::exchange(pending_, {});
    if (state_ == State::reasoning) return {.reasoning = std::move(rest), .content = {}};
    if (state_ == State::header && contains(rest, "<|")) return {};
    return {.reasoning = {}, .content = std::move(rest)};
}

// Returns whether the state has changed, so that there may be more to read.
bool ReplyParser::advance(Delta& delta) {
    if (skip_blanks_) {
        pending_.erase(0, pending_.find_first_not_of(kBlanks));
        skip_blanks_ = pending_.empty();
    }
    if (state_ == State::undecided) return decide();
    if (state_ == State::header) return read_header();
    if (state_ == State::content && !format_.harmony) {
        delta.content += std::exchange(pending_, {});
        return false;
    }
    if (!pass_until(format_.close, state_ == State::reasoning ? delta.reasoning : delta.content)) return false;
    state_ = format_.harmony ? State::header : State::content;
    skip_blanks_ = !format_.harmony;
    return true;
}

// Reasoning counts only at the start of a reply.
bool ReplyParser::decide() {
    const std::string_view text = trim_left(pending_);
    if (text.starts_with(format_.open)) {
        pending_ = std::string(text.substr(format_.open.size()));
        state_ = State::reasoning;
        skip_blanks_ = true;
    } else if (!format_.open.starts_with(text)) {
        state_ = State::content;
    }
    return state_ != State::undecided;
}

bool ReplyParser::read_header() {
    const std::size_t end = pending_.find(kHeaderEnd);
    if (end == std::string::npos) return false;
    const std::string_view header = std::string_view(pending_).substr(0, end);
    state_ = contains(header, "<|channel|>analysis") && !contains(header, "to=") ? State::reasoning : State::content;
    pending_.erase(0, end + kHeaderEnd.size());
    return true;
}

// Moves text to `out`, holding back what may begin `marker`. Returns whether it has passed the marker.
bool ReplyParser::pass_until(std::string_view marker, std::string& out) {
    const std::size_t found = pending_.find(marker);
    const bool passed = found != std::string::npos;
    const std::size_t safe = passed ? found : pending_.size() - partial_match(pending_, marker);
    out.append(pending_, 0, safe);
    pending_.erase(0, passed ? safe + marker.size() : safe);
    return passed;
}

}  // namespace reprise::chat
