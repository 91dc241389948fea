#include "chat/reply_parser.h"

#include <utility>

#include "base/text.h"

namespace reprise::chat {
namespace {

constexpr std::string_view kHeaderEnd = "<|message|>";

Fit fit_exactly(std::string_view marker, std::string_view text, Flow flow) {
    if (text.starts_with(marker)) return Fit::yes;
    return marker.starts_with(text) ? undecided(flow) : Fit::no;
}

// The tool that a Harmony header addresses, before or after its channel. Empty if there is none.
std::string_view recipient(std::string_view header) {
    constexpr std::string_view kTo = "to=";
    constexpr std::string_view kNamespace = "functions.";
    const std::size_t found = header.find(kTo);
    if (found == std::string_view::npos) return "";
    header.remove_prefix(found + kTo.size());
    if (header.starts_with(kNamespace)) header.remove_prefix(kNamespace.size());
    return header.substr(0, header.find_first_of(" \n<"));
}

}  // namespace

ReplyParser::ReplyParser(const ReplyFormat& format, std::string_view prompt, ParserOptions options)
    : format_(&format), options_(std::move(options)), marker_starts_(1, format.close.front()) {
    for (const std::string& wrapper : format.wrappers) marker_starts_ += wrapper.front();
    if (options_.tools && format.calls && !format.harmony) {
        calls_.emplace(*format.calls, options_.tools, options_.single_call);
        marker_starts_ += format.calls->open.first();
    }
    has_content_ = options_.continues_content;
    if (options_.continues_content) return;
    state_ = format.harmony ? State::header : State::undecided;
    const std::string_view end = trim_right(prompt);
    has_reasoned_ = end.ends_with(format.close);
    if (!end.ends_with(format.open)) return;
    begin_reasoning();
    if (options_.inline_reasoning) blanks_ = prompt.substr(end.size() - format.open.size());
}

Delta ReplyParser::feed(std::string_view text, Flow flow) {
    if (format_ == nullptr) return {.content = std::string(text)};
    pending_ += text;
    std::string_view rest = pending_;
    Delta delta;
    while (advance(rest, flow, delta)) {
    }
    pending_.erase(0, pending_.size() - rest.size());
    if (flow != Flow::open && !has_called_) delta.content += std::exchange(blanks_, {});
    return delta;
}

bool ReplyParser::advance(std::string_view& rest, Flow flow, Delta& delta) {
    if (skip_blanks_) {
        add_markup(take(rest, rest.find_first_not_of(kBlanks)), delta);
        skip_blanks_ = rest.empty();
    }
    if (state_ == State::undecided) return decide(rest, flow, delta);
    if (state_ == State::header) return read_header(rest, flow, delta);
    if (state_ != State::calls) return read_text(rest, flow, delta);
    if (!calls_ || !calls_->read(rest, flow, delta)) return false;
    state_ = State::content;
    return true;
}

// Reasoning counts only at the start of a reply.
bool ReplyParser::decide(std::string_view& rest, Flow flow, Delta& delta) {
    const std::string_view text = trim_left(rest);
    const Fit fit = fit_exactly(format_->open, text, flow);
    if (fit == Fit::no) state_ = State::content;
    if (fit == Fit::yes) {
        add_markup(take(rest, rest.size() - text.size() + format_->open.size()), delta);
        begin_reasoning();
    }
    return fit != Fit::maybe;
}

void ReplyParser::begin_reasoning() {
    state_ = State::reasoning;
    has_reasoned_ = true;
    skip_blanks_ = !format_->harmony;
}

bool ReplyParser::read_header(std::string_view& rest, Flow flow, Delta& delta) {
    const std::size_t end = rest.find(kHeaderEnd);
    if (end == std::string_view::npos) {
        if (flow == Flow::open) return false;
        const bool is_markup = contains(rest, "<|") && !options_.inline_reasoning;
        if (!is_markup) add_content(take(rest, rest.size()), delta);
        return false;
    }
    const std::string_view header = take(rest, end + kHeaderEnd.size());
    const std::string_view tool = recipient(header);
    if (options_.tools && !tool.empty() && !options_.tools->bars(tool)) {
        delta.calls.push_back({{.name = std::string(tool)}, harmony_calls_++});
        has_called_ = true;
        state_ = State::harmony_call;
        return true;
    }
    add_markup(header, delta);
    state_ = State::content;
    if (contains(header, "<|channel|>analysis") && tool.empty()) begin_reasoning();
    return true;
}

bool ReplyParser::read_text(std::string_view& rest, Flow flow, Delta& delta) {
    add_text(take(rest, rest.find_first_of(marker_starts_)), delta);
    if (rest.empty()) return false;
    const Fit fit = read_marker(rest, flow, delta);
    if (fit == Fit::no) add_text(take(rest, 1), delta);
    return fit != Fit::maybe;
}

Fit ReplyParser::read_marker(std::string_view& rest, Flow flow, Delta& delta) {
    const Fit closes = is_reasoning() || format_->harmony ? fit_exactly(format_->close, rest, flow) : Fit::no;
    if (closes == Fit::yes) {
        add_markup(take(rest, format_->close.size()), delta);
        state_ = format_->harmony ? State::header : State::content;
        skip_blanks_ = !format_->harmony;
    }
    if (closes != Fit::no) return closes;
    if (const Fit fit = read_call(rest, flow, delta); fit != Fit::no || is_reasoning()) return fit;
    for (const std::string& wrapper : format_->wrappers) {
        const Fit fit = fit_exactly(wrapper, rest, flow);
        if (fit == Fit::yes) rest.remove_prefix(wrapper.size());
        if (fit != Fit::no) return fit;
    }
    return Fit::no;
}

Fit ReplyParser::read_call(std::string_view& rest, Flow flow, Delta& delta) {
    if (!calls_ || !format_->calls) return Fit::no;
    const bool bare = format_->calls->is_bare();
    if (is_reasoning() ? bare || !options_.calls_end_reasoning : bare && has_content_) return Fit::no;
    const Fit fit = calls_->open(rest, flow, bare || is_reasoning(), delta);
    if (fit == Fit::yes) {
        blanks_.clear();
        has_called_ = true;
        state_ = State::calls;
    }
    return fit;
}

void ReplyParser::add_text(std::string_view text, Delta& delta) {
    if (text.empty()) return;
    if (state_ == State::harmony_call) {
        delta.arguments(harmony_calls_ - 1) += text;
    } else if (is_reasoning() && !options_.inline_reasoning) {
        delta.reasoning += text;
    } else {
        has_content_ = has_content_ || (!is_reasoning() && !trim(text).empty());
        add_content(text, delta);
    }
}

void ReplyParser::add_markup(std::string_view text, Delta& delta) {
    if (options_.inline_reasoning) add_content(text, delta);
}

void ReplyParser::add_content(std::string_view text, Delta& delta) {
    const std::string_view sure = calls_ ? trim_right(text) : text;
    if (!sure.empty()) delta.content.append(std::exchange(blanks_, {})).append(sure);
    blanks_ += text.substr(sure.size());
}

}  // namespace reprise::chat
