#include "chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "chat/harmony_header.h"

namespace reprise::chat {

ReplyParser::ReplyParser(const ReplyFormat& format, std::string_view prompt, ParserOptions options)
    : format_(&format), options_(std::move(options)), marker_starts_{format.open.front(), format.close.front()} {
    for (const std::string& wrapper : format.wrappers) marker_starts_ += wrapper.front();
    if (options_.tools && format.calls) {
        calls_.emplace(*format.calls, options_.tools, options_.calls);
        marker_starts_ += format.calls->open.first();
        for (const Pattern& opener : format.calls->damaged_opens) marker_starts_ += opener.first();
    }
    has_content_ = options_.continues_content;
    is_part_empty_ = !has_content_;
    if (options_.continues_content) return;
    state_ = format.harmony ? State::header : State::undecided;
    const std::string_view end = trim_right(prompt);
    has_reasoned_ = end.ends_with(format.close);
    if (!end.ends_with(format.open)) return;
    begin_part(State::reasoning);
    if (options_.inline_reasoning) blanks_ = prompt.substr(end.size() - format.open.size());
}

Delta ReplyParser::feed(std::string_view text, Flow flow) {
    if (format_ == nullptr) return {.content = std::string(text)};
    pending_ += text;
    inline_size_ = 0;
    std::string_view rest = pending_;
    Delta delta;
    while (advance(rest, flow, delta)) {
    }
    pending_.erase(0, pending_.size() - rest.size());
    if (flow != Flow::open && !has_called_) release_blanks(delta);
    return delta;
}

bool ReplyParser::advance(std::string_view& rest, Flow flow, Delta& delta) {
    if (skip_blanks_) {
        add_markup(take(rest, rest.find_first_not_of(kBlanks)), delta);
        skip_blanks_ = rest.empty();
    }
    switch (state_) {
        case State::undecided: return decide(rest, flow, delta);
        case State::header: return read_header(rest, flow, delta);
        case State::call: return read_call(rest, flow, delta);
        case State::after_call: return read_after_call(rest, flow, delta);
        case State::spoiled: return false;
        default: return read_text(rest, flow, delta);
    }
}

// Blanks at the start of a reply are content, unless a marker of the reasoning follows them.
bool ReplyParser::decide(std::string_view& rest, Flow flow, Delta& delta) {
    const std::string_view text = trim_left(rest);
    const Fit fit = std::max(fit_exactly(format_->open_tag, text, flow), fit_exactly(format_->close, text, flow));
    if (fit == Fit::maybe) return false;
    if (fit == Fit::yes) add_markup(take(rest, rest.size() - text.size()), delta);
    state_ = State::content;
    return true;
}

void ReplyParser::begin_part(State state) {
    state_ = state;
    has_reasoned_ = has_reasoned_ || state == State::reasoning;
    skip_blanks_ = !format_->harmony;
    is_part_empty_ = true;
    prose_ = {};
}

bool ReplyParser::read_header(std::string_view& rest, Flow flow, Delta& delta) {
    const HarmonyHeader header = read_harmony_header(rest, flow);
    if (!header.is_whole) {
        if (flow != Flow::open) add_markup(take(rest, rest.size()), delta);
        return false;
    }
    const std::string_view markup = take(rest, header.size);
    const bool is_known = calls_ && options_.tools->find(header.tool()) != nullptr;
    begin_part(header.is_analysis && !is_known ? State::reasoning : State::content);
    if (calls_ && is_known) {
        state_ = State::call;
        return calls_->begin(header.tool(), options_.inline_reasoning ? markup : "");
    }
    add_markup(markup, delta);
    // The reader of the text has to learn which tool the model wanted.
    if (header.tool() != header.recipient && !options_.inline_reasoning)
        add_text(std::string(header.tool()) + " ", delta);
    return true;
}

bool ReplyParser::read_text(std::string_view& rest, Flow flow, Delta& delta) {
    add_text(take(rest, rest.find_first_of(marker_starts_)), delta);
    if (rest.empty()) return false;
    for (const auto read : {&ReplyParser::read_closer, &ReplyParser::read_header_start, &ReplyParser::read_opener,
                            &ReplyParser::read_call_start, &ReplyParser::read_wrapper}) {
        if (const Fit fit = (this->*read)(rest, flow, delta); fit != Fit::no) return fit == Fit::yes;
    }
    add_text(take(rest, 1), delta);
    return true;
}

// Reasoning begins only where no text has been written since the last marker.
Fit ReplyParser::read_opener(std::string_view& rest, Flow flow, Delta& delta) {
    if (format_->harmony) return Fit::no;
    const Fit whole = fit_exactly(format_->open, rest, flow);
    const Fit fit = whole == Fit::no ? fit_exactly(format_->open_tag, rest, flow) : whole;
    if (fit != Fit::yes) return fit;
    quotes_opener_ = !is_part_empty_;
    if (quotes_opener_) return Fit::no;
    add_markup(take(rest, (whole == Fit::yes ? format_->open : format_->open_tag).size()), delta);
    begin_part(State::reasoning);
    return fit;
}

// In the content, a closer is a marker where the model has doubled it or has left out the opener.
bool ReplyParser::has_stray_closer() const {
    if (is_part_empty_) return true;
    if (!format_->is_in_template || options_.is_constrained || quotes_opener_ || prose_.is_quoted()) return false;
    return prose_.starts_line() || (!has_reasoned_ && !prose_.starts_word());
}

Fit ReplyParser::read_closer(std::string_view& rest, Flow flow, Delta& delta) {
    if (!is_reasoning() && !format_->harmony && !has_stray_closer()) return Fit::no;
    const Fit fit = fit_exactly(format_->close, rest, flow);
    if (fit != Fit::yes) return fit;
    add_markup(take(rest, format_->close.size()), delta);
    if (format_->harmony) {
        state_ = State::header;
    } else if (is_reasoning() || is_part_empty_) {
        begin_part(State::content);
    }
    return fit;
}

// Harmony's next header may come without the end of the part before it.
Fit ReplyParser::read_header_start(std::string_view& rest, Flow flow, Delta& delta) {
    if (!format_->harmony || prose_.is_quoted() || (options_.is_constrained && !is_reasoning())) return Fit::no;
    const Fit doubled = is_part_empty_ ? fit_exactly(kHarmonyMessage, rest, flow) : Fit::no;
    if (doubled == Fit::yes) add_markup(take(rest, kHarmonyMessage.size()), delta);
    if (doubled != Fit::no) return doubled;
    const Fit fit = std::max(fit_exactly(kHarmonyStart, rest, flow), fit_exactly(kHarmonyChannel, rest, flow));
    if (fit == Fit::yes) state_ = State::header;
    return fit;
}

Fit ReplyParser::read_wrapper(std::string_view& rest, Flow flow, Delta& /*delta*/) {
    if (is_reasoning()) return Fit::no;
    for (const std::string& wrapper : format_->wrappers) {
        const Fit fit = fit_exactly(wrapper, rest, flow);
        if (fit == Fit::yes) rest.remove_prefix(wrapper.size());
        if (fit != Fit::no) return fit;
    }
    return Fit::no;
}

Fit ReplyParser::read_call_start(std::string_view& rest, Flow flow, Delta& delta) {
    if (!calls_ || !format_->calls || format_->harmony || has_garbled_call_) return Fit::no;
    const bool is_bare = format_->calls->is_bare();
    if (is_reasoning())
        return is_bare || options_.is_constrained ? Fit::no : read_calls_in_reasoning(rest, flow, delta);
    if (is_bare && has_content_) return Fit::no;
    const bool is_quoted = prose_.is_quoted() || options_.is_constrained || has_stray_tag_;
    const Fit fit = calls_->open(rest, flow, {.is_quoted = is_quoted, .starts_line = prose_.starts_line()});
    if (fit == Fit::yes) state_ = State::call;
    if (fit != Fit::no || is_quoted) return fit;
    Fit tag = Fit::no;
    for (const std::string& text : format_->calls->tags) tag = std::max(tag, fit_exactly(text, rest, flow));
    has_stray_tag_ = tag == Fit::yes;
    return tag == Fit::maybe ? tag : Fit::no;
}

// A model may forget to close its reasoning before it calls. But if anything follows, it has only considered the call.
Fit ReplyParser::read_calls_in_reasoning(std::string_view& rest, Flow flow, Delta& delta) {
    if (!format_->calls) return Fit::no;
    CallReader reader(*format_->calls, options_.tools, {.is_single = options_.calls.is_single});
    const CallReader::Place place{.is_quoted = true, .is_reasoning = true};
    std::string_view text = rest;
    if (const Fit fit = reader.open(text, flow, place); fit != Fit::yes) return fit;
    const std::size_t end = text.find(format_->close);
    if (end != std::string_view::npos && !trim(text.substr(end + format_->close.size())).empty()) return Fit::no;
    if (flow != Flow::complete) return undecided(flow);

    text = text.substr(0, end);
    Delta found;
    for (Fit next = Fit::yes; next == Fit::yes;) {
        if (reader.read(text, flow, found) != CallReader::Verdict::call) return Fit::no;
        next = reader.open(text, flow, {.follows_call = true, .is_quoted = true, .is_reasoning = true});
    }
    if (!trim(text).empty() && !reader.has_all()) return Fit::no;
    delta += found;
    has_called_ = true;
    take(rest, rest.size());
    begin_part(State::content);
    return Fit::yes;
}

bool ReplyParser::read_call(std::string_view& rest, Flow flow, Delta& delta) {
    using enum CallReader::Verdict;
    if (!calls_ || calls_->has_all()) return false;
    const std::size_t pieces = delta.calls.size();
    const CallReader::Verdict verdict = calls_->read(rest, flow, delta);
    if (delta.calls.size() > pieces) {
        blanks_.clear();
        inline_blanks_ = 0;
        has_called_ = true;
    }
    if (verdict == pending) return false;
    if (verdict == text || verdict == garbled) add_text(calls_->text(), delta);
    is_part_empty_ = verdict == call;
    has_garbled_call_ = verdict == garbled;
    state_ = verdict == garbled || format_->harmony ? State::content : State::after_call;
    if (verdict == spoiled) state_ = State::spoiled;
    return true;
}

bool ReplyParser::read_after_call(std::string_view& rest, Flow flow, Delta& /*delta*/) {
    if (!calls_) return false;
    const Fit fit = calls_->open(rest, flow, {.follows_call = true, .is_quoted = options_.is_constrained});
    if (fit != Fit::maybe) state_ = fit == Fit::yes ? State::call : State::content;
    return fit != Fit::maybe;
}

void ReplyParser::add_text(std::string_view text, Delta& delta) {
    if (text.empty()) return;
    prose_.add(text);
    is_part_empty_ = is_part_empty_ && trim(text).empty();
    if (!is_reasoning()) {
        has_content_ = has_content_ || !is_part_empty_;
        add_content(text, delta);
    } else if (options_.inline_reasoning) {
        add_markup(text, delta);
    } else {
        delta.reasoning += text;
    }
}

void ReplyParser::add_markup(std::string_view text, Delta& delta) {
    if (!options_.inline_reasoning || text.empty()) return;
    add_content(text, delta);
    inline_size_ = delta.content.size();
    inline_blanks_ = blanks_.size();
}

void ReplyParser::add_content(std::string_view text, Delta& delta) {
    const std::string_view sure = calls_ ? trim_right(text) : text;
    if (!sure.empty()) release_blanks(delta);
    delta.content += sure;
    blanks_ += text.substr(sure.size());
}

void ReplyParser::release_blanks(Delta& delta) {
    if (inline_blanks_ > 0) inline_size_ = delta.content.size() + std::exchange(inline_blanks_, 0);
    delta.content += std::exchange(blanks_, {});
}

void split_inline_reasoning(Message& reply, const ReplyFormat& format) {
    const std::string_view text = trim_left(reply.content);
    const bool has_header = text.starts_with(kHarmonyChannel) || text.starts_with(kHarmonyStart);
    if (!format.harmony || reply.role != "assistant" || !has_header) return;
    const Delta parts = ReplyParser(format, "").read_all(text);
    if (!parts.reasoning.empty()) reply.reasoning = parts.reasoning;
    reply.content = parts.content;
}

}  // namespace reprise::chat
