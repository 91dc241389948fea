#include "chat/call_reader.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "chat/json.h"
#include "chat/markup.h"

namespace reprise::chat {
namespace {

// From this many bytes of arguments on, a user would rather watch a call grow than wait for it.
constexpr std::size_t kLongArguments = 512;

// Markup that a limit has cut off stays undecided, so that it does not come out as text.
Flow within_markup(Flow flow) { return flow == Flow::cut_off ? Flow::open : flow; }

// Whether `json` has a key inside one of its values, in the notation of any format.
bool mentions_key(std::string_view json, const std::string& key) {
    return std::ranges::any_of(std::array{"\":", "\\\"", ":", "=", ">", "<"},
                               [&](const char* sign) { return contains(json, key + sign); });
}

// Matches the end of a call's head, from one of its tags on, if the model has written that once more.
Match match_repetition(std::string_view head, std::string_view text, Flow flow) {
    const std::size_t blanks = text.size() - trim_left(text).size();
    for (const std::string& end : ends_from_each_tag(head)) {
        const Fit fit = fit_exactly(end, text.substr(blanks), flow);
        if (fit != Fit::no) return {.fit = fit, .size = blanks + end.size()};
    }
    return {};
}

}  // namespace

Fit CallReader::open(std::string_view& rest, Flow flow, Place place) {
    if (has_all_) return Fit::maybe;
    if (place.follows_call) flow = within_markup(flow);
    Fit fit = open_with(format_->open, rest, flow, place.is_quoted || format_->is_bare());
    if (fit == Fit::no && place.follows_call && !format_->reopen.empty())
        fit = open_with(format_->reopen, rest, flow, false);
    bool is_repaired = place.is_reasoning;
    for (const Pattern& opener : format_->damaged_opens) {
        if (fit != Fit::no || place.is_quoted) break;
        fit = open_with(opener, rest, flow, true);
        if (fit == Fit::yes) call_.has_opening_tag = !tags_in(opener.sample()).empty();
        is_repaired = true;
    }
    if (fit != Fit::yes) return fit;
    call_.starts_line = place.starts_line;
    call_.arguments.is_repaired = is_repaired;
    return fit;
}

Fit CallReader::open_with(const Pattern& opener, std::string_view& rest, Flow flow, bool needs_known_tool) {
    const Named head = match_name(opener, {&format_->after_name, 1}, rest, flow);
    if (head.fit != Fit::yes) return head.fit;
    if (needs_known_tool && tools_->find(head.name) == nullptr) return Fit::no;
    const Match again = match_repetition(trim_right(rest.substr(0, head.size)), rest.substr(head.size), flow);
    if (again.fit == Fit::maybe) return Fit::maybe;
    const std::size_t size = head.size + again.size;
    if (format_->syntax != CallFormat::Syntax::tagged) {
        const Pattern bracket(format_->syntax == CallFormat::Syntax::python ? "(" : "{");
        if (const Fit fit = bracket.match(rest.substr(size), flow).fit; fit != Fit::yes) return fit;
    }
    if (!begin(head.name, rest.substr(0, size))) return Fit::maybe;
    rest.remove_prefix(size);
    return Fit::yes;
}

bool CallReader::begin(std::string_view name, std::string_view head) {
    static const Tool kUnknown;
    const Tool* tool = tools_->find(name);
    has_all_ = options_.is_single && calls_ > 0;
    call_ = {.name = std::string(name), .tool = tool, .text = std::string(head)};
    if (format_->syntax == CallFormat::Syntax::tagged) {
        reader_.emplace<TaggedArguments>(*format_, tool != nullptr ? *tool : kUnknown);
    } else {
        reader_.emplace<LooseJson>(*format_, tool != nullptr ? *tool : kUnknown);
    }
    return !has_all_;
}

CallReader::Verdict CallReader::read(std::string_view& rest, Flow flow, Delta& delta) {
    const std::string_view given = rest;
    Verdict verdict = read_call(rest, within_markup(flow));
    const bool is_cut_off = verdict == Verdict::pending && flow == Flow::cut_off;
    if (is_cut_off && call_.reading == Reading::done &&
        (call_.has_closing_tag || format_->syntax != CallFormat::Syntax::tagged))
        verdict = call_.has_opening_tag && is_sound() ? Verdict::call : Verdict::text;
    if (is_cut_off && (call_.tool == nullptr || !call_.has_opening_tag)) verdict = Verdict::text;
    if (is_cut_off && verdict != Verdict::text) take(rest, rest.size());
    call_.text += given.substr(0, given.size() - rest.size());

    auto* tagged = std::get_if<TaggedArguments>(&reader_);
    if (is_cut_off && tagged != nullptr) tagged->flush(call_.arguments);
    // The last brace goes out only with a call that is sound.
    const bool keeps_brace = call_.reading == Reading::done && verdict != Verdict::call;
    if (verdict == Verdict::call || is_long() || (is_cut_off && verdict == Verdict::pending))
        pass_on(call_.arguments.json.size() - (keeps_brace ? 1 : 0), delta);
    return is_long() && verdict != Verdict::call && verdict != Verdict::pending ? Verdict::spoiled : verdict;
}

CallReader::Verdict CallReader::read_call(std::string_view& rest, Flow flow) {
    if (call_.reading == Reading::open)
        call_.reading = std::visit([&](auto& reader) { return reader.read(rest, flow, call_.arguments); }, reader_);
    if (call_.reading == Reading::done) return read_closers(rest, flow);
    return call_.reading == Reading::open ? Verdict::pending : Verdict::garbled;
}

// After the arguments, any number of closers may come in any order.
CallReader::Verdict CallReader::read_closers(std::string_view& rest, Flow flow) {
    const auto read_one = [&](const Match& match) {
        call_.has_closing_tag = !tags_in(take(rest, match.size)).empty() || call_.has_closing_tag;
    };
    if (!call_.has_read_end) {
        const Match end = match_first(format_->ends, rest, flow);
        if (end.fit == Fit::maybe) return Verdict::pending;
        call_.arguments.is_repaired = call_.arguments.is_repaired || end.fit == Fit::no;
        call_.has_read_end = true;
        read_one(end);
    }
    for (Match closer; (closer = match_first(format_->closers, rest, flow)).fit != Fit::no;) {
        if (closer.fit == Fit::maybe) return Verdict::pending;
        read_one(closer);
    }
    return judge_by_sequel(rest, flow);
}

// Arguments that seem to go on after their end have ended in the wrong place.
CallReader::Verdict CallReader::judge_by_sequel(std::string_view rest, Flow flow) const {
    rest = trim_left(rest);
    const Fit next = format_->reopen.empty() ? Fit::no : format_->reopen.match(rest, flow).fit;
    const bool is_tagged = format_->syntax == CallFormat::Syntax::tagged;
    const std::string& lead = is_tagged ? format_->key_open.sample() : format_->quote;
    const Fit argument = lead.empty() ? Fit::no : Pattern(lead).match(rest, flow).fit;
    if (next == Fit::maybe || argument == Fit::maybe || (rest.empty() && flow == Flow::open)) return Verdict::pending;
    const bool is_apart = rest.empty() || next == Fit::yes;
    const bool goes_on = !is_apart && !call_.has_closing_tag && (is_tagged || contains(",:\"'}])", rest.substr(0, 1)));
    // An opener in the model's prose has no arguments that could go on.
    if (goes_on && call_.tool == nullptr && call_.arguments.json == "{}") return Verdict::text;
    if (argument == Fit::yes || goes_on) return Verdict::garbled;
    // Without any tag, it may be an example in the model's prose.
    const bool is_marked = call_.has_opening_tag || call_.has_closing_tag || (call_.starts_line && is_apart);
    const bool is_bare_head = is_tagged && !call_.has_closing_tag && call_.arguments.json == "{}" && !rest.empty();
    return is_marked && !is_bare_head && is_sound() ? Verdict::call : Verdict::text;
}

// A repair is a guess, so its result has to fit the tool, and nothing in it may point to another reading.
bool CallReader::is_sound() const {
    const CallArguments& read = call_.arguments;
    const std::optional<Json> arguments = try_parse_json(as_sent(read.json));
    if (call_.tool == nullptr || !arguments || !arguments->is_object()) return false;
    const auto is_hidden = [&](const auto& parameter) {
        return !arguments->contains(parameter.first) &&
               (read.may_hide_key || (read.is_repaired && mentions_key(read.json, parameter.first)));
    };
    if (std::ranges::any_of(call_.tool->parameters, is_hidden)) return false;
    const auto is_quoted = [&](const std::string& tag) { return contains(read.json, tag); };
    return !read.is_repaired ||
           (!read.repeats_key && call_.tool->takes(*arguments) && std::ranges::none_of(format_->tags, is_quoted));
}

bool CallReader::is_long() const {
    return options_.streams && call_.tool != nullptr && call_.has_opening_tag &&
           call_.arguments.json.size() >= kLongArguments;
}

void CallReader::pass_on(std::size_t size, Delta& delta) {
    if (size <= call_.passed_on) return;
    if (call_.passed_on == 0) delta.calls.push_back({{.name = call_.name}, calls_++});
    delta.arguments(calls_ - 1).append(call_.arguments.json, call_.passed_on, size - call_.passed_on);
    call_.passed_on = size;
}

}  // namespace reprise::chat
