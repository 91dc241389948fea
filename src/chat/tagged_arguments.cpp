#include "chat/tagged_arguments.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "chat/loose_json.h"
#include "chat/markup.h"

namespace reprise::chat {
namespace {

constexpr std::string_view kCdataOpen = "<![CDATA[";
constexpr std::string_view kCdataClose = "]]>";
// The last bytes of a value are held back, since they may turn out to be markup.
constexpr std::size_t kHeldBytes = 48;

bool remove_suffix(std::string& text, std::string_view suffix) {
    const bool has_it = text.ends_with(suffix);
    if (has_it) text.resize(text.size() - suffix.size());
    return has_it;
}

}  // namespace

TaggedArguments::TaggedArguments(const CallFormat& format, const Tool& tool)
    : format_(&format),
      tool_(&tool),
      opener_(trim(format.key_open.sample())),
      closer_(trim(format.value_close)),
      tag_starts_{opener_.front(), closer_.front(), '<'} {}

Reading TaggedArguments::read(std::string_view& rest, Flow flow, CallArguments& out) {
    if (out.json.empty()) out.json = "{";
    for (bool goes_on = true; goes_on;) {
        switch (state_) {
            case State::key: goes_on = read_key(rest, flow, out); break;
            case State::value_start: goes_on = start_value(rest, flow, out); break;
            case State::value: goes_on = read_value(rest, flow, out); break;
            case State::done: return Reading::done;
            case State::garbled: return Reading::garbled;
        }
    }
    return flow == Flow::complete ? Reading::garbled : Reading::open;
}

void TaggedArguments::flush(CallArguments& out) { pass_on(0, out); }

bool TaggedArguments::read_key(std::string_view& rest, Flow flow, CallArguments& out) {
    const Named key = match_name(format_->key_open, format_->key_closes, rest, flow);
    const Match doubled = Pattern(closer_).match(rest, flow);
    if (key.fit == Fit::maybe || doubled.fit == Fit::maybe) return false;
    if (doubled.fit == Fit::yes) {
        rest.remove_prefix(doubled.size);
        out.is_repaired = true;
    } else if (key.fit == Fit::no) {
        state_ = format_->key_open.match(rest, flow).fit == Fit::yes ? State::garbled : State::done;
        if (state_ == State::done) out.json += '}';
    } else {
        types_ = tool_->types_of(key.name);
        out.json += keys_.empty() ? "\"" : ",\"";
        out.repeats_key = !keys_.emplace(key.name).second || out.repeats_key;
        append_escaped(key.name, out.json);
        out.json += streams() ? "\":\"" : "\":";
        leads_ = ends_from_each_tag(trim(take(rest, key.size)));
        if (format_->cdata) leads_.emplace_back(kCdataOpen);
        state_ = State::value_start;
    }
    return true;
}

bool TaggedArguments::start_value(std::string_view& rest, Flow flow, CallArguments& out) {
    const std::size_t padding = format_->padded && rest.starts_with('\n') ? 1 : 0;
    for (const std::string& lead : leads_) {
        const Fit fit = fit_exactly(lead, rest.substr(padding), flow);
        if (fit == Fit::maybe) return false;
        if (fit == Fit::no) continue;
        rest.remove_prefix(padding + lead.size());
        out.is_repaired = lead != kCdataOpen || std::exchange(is_cdata_, true) || out.is_repaired;
        return true;
    }
    rest.remove_prefix(padding);
    state_ = State::value;
    return true;
}

bool TaggedArguments::read_value(std::string_view& rest, Flow flow, CallArguments& out) {
    value_ += take(rest, rest.find_first_of(tag_starts_));
    pass_on(kHeldBytes, out);
    if (rest.empty()) return false;
    const Fit closer = fit_exactly(closer_, rest, flow);
    const Fit opener = fit_exactly(opener_, rest, flow);
    if (closer == Fit::maybe || opener == Fit::maybe) return false;
    Fit ends = Fit::no;
    if (closer == Fit::yes) {
        ends = read_closer(rest.substr(closer_.size()), flow, out);
    } else {
        ends = opener == Fit::yes ? read_opener(rest, flow, out) : read_end_of_call(rest, flow);
    }
    if (ends == Fit::no) value_ += take(rest, 1);
    if (ends != Fit::yes) return ends == Fit::no;
    if (closer == Fit::yes) rest.remove_prefix(closer_.size());
    end_value(closer == Fit::yes, out);
    return true;
}

// Whether `text` has a closer that no opener in it accounts for. That one ends the value, so a tag before it is quoted.
Fit TaggedArguments::has_spare_closer(std::string_view text, Flow flow) const {
    std::size_t opener = text.find(opener_);
    for (std::size_t at = text.find(closer_); at != std::string_view::npos; at = text.find(closer_, at + 1)) {
        if (opener > at) return Fit::yes;
        opener = text.find(opener_, opener + 1);
    }
    return undecided(flow);
}

Fit TaggedArguments::follows_value(std::string_view text, Flow flow) const {
    if (trim(text).empty()) return flow == Flow::open ? Fit::maybe : Fit::yes;
    Fit fit = std::max(format_->key_open.match(text, flow).fit, Pattern(closer_).match(text, flow).fit);
    if (!format_->reopen.empty()) fit = std::max(fit, format_->reopen.match(text, flow).fit);
    for (const Pattern& closer : format_->closers) fit = std::max(fit, closer.match(text, flow).fit);
    return fit;
}

// `rest` begins after the closer.
Fit TaggedArguments::read_closer(std::string_view rest, Flow flow, CallArguments& out) {
    out.may_hide_key = out.may_hide_key || value_.ends_with(opener_);
    const Fit is_quoted = quoted_openers_ > 0 ? has_spare_closer(rest, flow) : Fit::no;
    if (is_quoted == Fit::yes) --quoted_openers_;
    if (is_quoted != Fit::no) return unless(is_quoted);
    const Fit ends = follows_value(rest, flow);
    // This is also what remains where the model has left out the next key.
    const bool stands_as_marker =
        is_cdata_ ? value_.ends_with(kCdataClose) : !format_->padded || value_.ends_with('\n');
    out.may_hide_key = out.may_hide_key || (ends == Fit::no && (stands_as_marker || value_.empty()));
    return ends;
}

Fit TaggedArguments::read_opener(std::string_view rest, Flow flow, CallArguments& out) {
    const Named key = match_name(format_->key_open, format_->key_closes, rest, flow);
    if (key.fit == Fit::maybe) return Fit::maybe;
    // Where keys have lines of their own, one in the middle of a line is only mentioned.
    const Fit ends_line = key.fit == Fit::yes ? fit_exactly("\n", rest.substr(key.size), flow) : Fit::no;
    if (ends_line == Fit::maybe) return Fit::maybe;
    const bool is_in_line = format_->padded && ends_line == Fit::no && !value_.empty() && !value_.ends_with('\n');
    const bool is_awaited =
        key.fit == Fit::yes && !is_in_line && tool_->parameters.contains(key.name) && !keys_.contains(key.name);
    const bool is_quoted = quoted_openers_ > 0 || (!value_.empty() && contains("`'\"", {&value_.back(), 1}));
    const Fit ends = is_awaited && !is_quoted ? unless(has_spare_closer(rest, flow)) : Fit::no;
    if (ends == Fit::no) {
        ++quoted_openers_;
        out.may_hide_key = out.may_hide_key || is_awaited;
    }
    return ends;
}

Fit TaggedArguments::read_end_of_call(std::string_view rest, Flow flow) const {
    std::string_view sequel = rest;
    for (Match closer; (closer = match_first(format_->closers, sequel, flow)).fit != Fit::no;) {
        if (closer.fit == Fit::maybe) return Fit::maybe;
        sequel.remove_prefix(closer.size);
    }
    if (sequel.size() == rest.size()) return Fit::no;
    if (trim(sequel).empty()) return unless(undecided(flow));
    if (const Fit ends = match_first(format_->ends, rest, flow).fit; ends != Fit::yes) return ends;
    const Fit next = format_->reopen.empty() ? Fit::no : format_->reopen.match(sequel, flow).fit;
    if (next == Fit::maybe) return next;
    if (next == Fit::yes) return unless(has_spare_closer(rest, flow));
    return contains(sequel, closer_) ? Fit::no : unless(undecided(flow));
}

void TaggedArguments::end_value(bool has_closer, CallArguments& out) {
    const std::string& markup = format_->value_close;
    if (!has_closer) remove_suffix(value_, std::string_view(markup).substr(trim_right(markup).size()));
    if (format_->padded) remove_suffix(value_, "\n");
    int sections = 0;
    while (format_->cdata && remove_suffix(value_, kCdataClose)) ++sections;
    const std::vector<std::string> pieces = pieces_of(closer_);
    const bool ends_twice = pieces.size() > 1 && value_.ends_with(pieces.front());
    out.is_repaired = out.is_repaired || !has_closer || ends_twice || sections != (is_cdata_ ? 1 : 0);
    pass_on(0, out);
    out.json += streams() ? "\"" : typed_value(std::exchange(value_, {}), types_);
    quoted_openers_ = 0;
    is_cdata_ = false;
    state_ = State::key;
}

void TaggedArguments::pass_on(std::size_t kept, CallArguments& out) {
    if (!streams() || value_.size() <= kept) return;
    std::string_view sure = std::string_view(value_).substr(0, value_.size() - kept);
    if (kept > 0) sure.remove_suffix(unfinished_character(sure));
    append_escaped(sure, out.json);
    value_.erase(0, sure.size());
}

}  // namespace reprise::chat
