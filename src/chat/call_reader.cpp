#include "chat/call_reader.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace reprise::chat {
namespace {

constexpr std::size_t kLongestName = 256;

struct Named {
    Fit fit = Fit::no;
    std::string_view name;
    std::size_t size = 0;
};

// Markup that a limit has cut off stays undecided, so that it does not come out as text.
Flow within_markup(Flow flow) { return flow == Flow::cut_off ? Flow::open : flow; }

// A name between two markers, of which the second may be empty.
Named match_name(const Pattern& before, std::span<const Pattern> afters, std::string_view text, Flow flow) {
    const Match opened = before.match(text, flow);
    if (opened.fit != Fit::yes) return {.fit = opened.fit};
    const std::string_view room = text.substr(opened.size, kLongestName);
    const std::string ends = afters.front().empty() ? "<{(\n" : std::string{'\n', afters.front().first()};
    const std::size_t end = room.find_first_of(ends, room.find_first_not_of(kBlanks));
    if (end == std::string_view::npos) return {.fit = room.size() < kLongestName ? undecided(flow) : Fit::no};
    const std::string_view name = trim(room.substr(0, end));
    const Match closed = name.empty() ? Match() : match_first(afters, text.substr(opened.size + end), flow);
    return {.fit = closed.fit, .name = name, .size = opened.size + end + closed.size};
}

}  // namespace

Fit CallReader::open(std::string_view& rest, Flow flow, bool doubtful, Delta& delta) {
    return read_head(format_->open, rest, flow, doubtful, delta);
}

Fit CallReader::read_head(const Pattern& opener, std::string_view& rest, Flow flow, bool doubtful, Delta& delta) {
    const Named head = match_name(opener, {&format_->after_name, 1}, rest, flow);
    if (head.fit != Fit::yes) return head.fit;
    if (doubtful ? !tools_->has(head.name) : tools_->bars(head.name)) return Fit::no;
    const bool tagged = format_->syntax == CallFormat::Syntax::tagged;
    if (!tagged) {
        const Pattern bracket(format_->syntax == CallFormat::Syntax::python ? "(" : "{");
        if (const Fit fit = bracket.match(rest.substr(head.size), flow).fit; fit != Fit::yes) return fit;
    }
    if (single_ && calls_ > 0) {
        state_ = State::surplus;
        return Fit::maybe;
    }
    name_ = head.name;
    delta.calls.push_back({{.name = name_, .arguments = tagged ? "{" : ""}, calls_++});
    rest.remove_prefix(head.size);
    loose_ = LooseJson(format_->quote);
    has_key_ = false;
    state_ = tagged ? State::key : State::loose;
    return Fit::yes;
}

bool CallReader::read(std::string_view& rest, Flow flow, Delta& delta) {
    for (bool changed = true; changed;) {
        std::string out;
        switch (state_) {
            case State::loose:
                changed = loose_.read(rest, flow, out);
                if (changed) state_ = State::after;
                break;
            case State::key: changed = read_key(rest, flow, out); break;
            case State::value_start: changed = start_value(rest, flow); break;
            case State::value: changed = read_value(rest, flow, out); break;
            case State::after: changed = read_after(rest, flow, delta); break;
            case State::done: return true;
            case State::surplus: return false;
        }
        if (!out.empty()) delta.arguments(calls_ - 1) += out;
    }
    return false;
}

bool CallReader::read_key(std::string_view& rest, Flow flow, std::string& out) {
    const Flow markup_flow = within_markup(flow);
    const Named key = match_name(format_->key_open, format_->key_closes, rest, markup_flow);
    if (key.fit == Fit::maybe) return false;
    if (key.fit == Fit::no) {
        // After a garbled argument the JSON stays unclosed, so that the call cannot pass for complete.
        if (format_->key_open.match(rest, markup_flow).fit != Fit::yes) out += '}';
        state_ = State::after;
        return true;
    }
    types_ = tools_->types_of(name_, key.name);
    out += std::exchange(has_key_, true) ? ",\"" : "\"";
    append_escaped(key.name, out);
    out += streams() ? "\":\"" : "\":";
    rest.remove_prefix(key.size);
    state_ = State::value_start;
    return true;
}

bool CallReader::start_value(std::string_view& rest, Flow flow) {
    const std::string_view lead = format_->cdata ? "<![CDATA[" : "\n";
    if (flow == Flow::open && lead.starts_with(rest)) return false;
    const bool has_lead = (format_->cdata || format_->padded) && rest.starts_with(lead);
    if (has_lead) rest.remove_prefix(lead.size());
    value_end_ = has_lead && format_->cdata ? "]]>" : "";
    value_end_ += trim(format_->value_close);
    state_ = State::value;
    return true;
}

// A value may quote its own closing tag, so that counts only before another key or the end of the call.
Fit CallReader::follows_value(std::string_view text, Flow flow) const {
    Fit best = format_->key_open.match(text, Flow::open).fit;
    for (const Pattern& close : format_->closes) best = std::max(best, close.match(text, Flow::open).fit);
    return best == Fit::maybe && flow != Flow::open ? Fit::yes : best;
}

bool CallReader::read_value(std::string_view& rest, Flow flow, std::string& out) {
    std::size_t end = rest.find(value_end_);
    Fit fit = Fit::no;
    while (end != std::string_view::npos) {
        fit = follows_value(rest.substr(end + value_end_.size()), flow);
        if (fit != Fit::no) break;
        end = rest.find(value_end_, end + 1);
    }
    if (fit == Fit::no) end = rest.size() - partial_match(rest, value_end_);
    const std::size_t padding = format_->padded && rest.substr(0, end).ends_with('\n') ? 1 : 0;
    add_to_value(take(rest, end - padding), out);
    if (fit != Fit::yes) return false;
    rest.remove_prefix(padding + value_end_.size());
    out += streams() ? "\"" : typed_value(std::exchange(value_, {}), types_);
    state_ = State::key;
    return true;
}

void CallReader::add_to_value(std::string_view text, std::string& out) {
    if (streams()) {
        append_escaped(text, out);
    } else {
        value_ += text;
    }
}

bool CallReader::read_after(std::string_view& rest, Flow flow, Delta& delta) {
    const Flow markup_flow = within_markup(flow);
    for (const Pattern& next : format_->nexts) {
        if (const Fit fit = read_head(next, rest, markup_flow, false, delta); fit != Fit::no) return fit == Fit::yes;
    }
    const Match close = match_first(format_->closes, rest, markup_flow);
    if (close.fit == Fit::maybe) return false;
    rest.remove_prefix(close.size);
    state_ = State::done;
    return true;
}

}  // namespace reprise::chat
