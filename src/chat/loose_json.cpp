#include "chat/loose_json.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "chat/json.h"
#include "chat/markup.h"

namespace reprise::chat {
namespace {

constexpr char kMarkerQuote = '\x01';
constexpr std::string_view kAfterValue = ",}]";

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

std::string_view json_spelling(std::string_view word) {
    if (word == "True") return "true";
    if (word == "False") return "false";
    return word == "None" ? "null" : word;
}

Fit follows_a_value(std::string_view text, Flow flow) {
    text = trim_left(text);
    if (text.empty()) return undecided(flow);
    return is_one_of(text.front(), kAfterValue) ? Fit::yes : Fit::no;
}

}  // namespace

void append_escaped(std::string_view bytes, std::string& out) {
    for (const char c : bytes) {
        if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
            out += c;
        } else {
            const std::string quoted = to_text(std::string(1, c));
            out.append(quoted, 1, quoted.size() - 2);
        }
    }
}

Reading LooseJson::read(std::string_view& rest, Flow flow, CallArguments& out) {
    for (bool goes_on = true; goes_on && !rest.empty() && reading_ == Reading::open;) {
        if (quote_ == kMarkerQuote) {
            goes_on = read_marked(rest, flow, out);
        } else {
            goes_on = quote_ != 0 ? read_quoted(rest, flow, out.json) : read_unquoted(rest, flow, out);
        }
    }
    return reading_ == Reading::open && flow == Flow::complete ? Reading::garbled : reading_;
}

// Whether the next quote marker closes a string. Both ends have the same marker, so only what follows it can tell.
Fit LooseJson::is_closed(std::string_view text, Flow flow) const {
    const std::size_t found = text.find(marker_);
    return found == std::string_view::npos ? undecided(flow)
                                           : follows_a_value(text.substr(found + marker_.size()), flow);
}

// `text` begins where a value does.
Fit LooseJson::lacks_opening_quote(std::string_view text, Flow flow) const {
    if (marker_.empty() || is_blank(text.front()) || is_one_of(text.front(), "{[]")) return Fit::no;
    const std::size_t end = text.find_first_of(std::string(kAfterValue) + marker_.front());
    if (end == std::string_view::npos) return undecided(flow);
    const bool is_literal = Json::accept(json_spelling(trim(text.substr(0, end))));
    return is_literal && text[end] != marker_.front() ? Fit::no : is_closed(text, flow);
}

// `text` is inside a string. That has ended if another argument or the call's end begins here, and nothing closes it.
Fit LooseJson::lacks_closing_quote(std::string_view text, Flow flow) const {
    Fit fit = text.front() == '}' ? ends_call(text.substr(1), flow) : Fit::no;
    for (const auto& [key, types] : tool_->parameters) {
        if (text.front() == ',' && !keys_.contains(key))
            fit = std::max(fit, fit_exactly(key + ":", text.substr(1), flow));
    }
    return fit == Fit::yes ? unless(is_closed(text, flow)) : fit;
}

Fit LooseJson::ends_call(std::string_view text, Flow flow) const {
    Fit fit = Fit::no;
    for (const Pattern& closer : format_->closers) {
        if (is_tag(closer.sample())) fit = std::max(fit, closer.match(text, flow).fit);
    }
    return fit;
}

bool LooseJson::read_marked(std::string_view& rest, Flow flow, CallArguments& out) {
    const Fit closes = fit_exactly(marker_, rest, flow);
    const Fit doubles = closes == Fit::yes ? fit_exactly(marker_, rest.substr(marker_.size()), flow) : closes;
    const Fit lacks = closes == Fit::no && brackets_.size() == 1 ? lacks_closing_quote(rest, flow) : Fit::no;
    if (doubles == Fit::maybe || lacks == Fit::maybe) return false;
    if (closes == Fit::no && lacks == Fit::no) {
        append_escaped(take(rest, 1), out.json);
        return true;
    }
    if (closes == Fit::yes) rest.remove_prefix(marker_.size() * (doubles == Fit::yes ? 2 : 1));
    out.is_repaired = out.is_repaired || doubles == Fit::yes || lacks == Fit::yes;
    out.json += '"';
    quote_ = 0;
    return true;
}

// Reads a character or an escape.
bool LooseJson::read_quoted(std::string_view& rest, Flow flow, std::string& out) {
    if (rest == "\\" && flow == Flow::open) return false;
    const char escaped = rest.size() > 1 && rest[0] == '\\' ? rest[1] : '\0';
    if (escaped == '\'') {
        out += take(rest, 2).back();
    } else if (is_one_of(escaped, "\"\\/bfnrtu")) {
        out += take(rest, 2);
    } else if (rest[0] == quote_) {
        rest.remove_prefix(1);
        quote_ = 0;
        out += '"';
    } else {
        append_escaped(take(rest, 1), out);
    }
    return true;
}

bool LooseJson::read_unquoted(std::string_view& rest, Flow flow, CallArguments& out) {
    const Fit opens = marker_.empty() ? Fit::no : fit_exactly(marker_, rest, flow);
    if (opens != Fit::no) return opens == Fit::yes && open_marked(rest, flow, out);
    const Fit lacks = awaits_value_ ? lacks_opening_quote(rest, flow) : Fit::no;
    const bool may_end = format_ != nullptr && brackets_.size() == 1 && !awaits_value_ && !is_blank(rest.front());
    const Fit ends = may_end ? ends_call(rest, flow) : Fit::no;
    if (lacks == Fit::maybe || ends == Fit::maybe) return false;
    out.is_repaired = out.is_repaired || lacks == Fit::yes || ends == Fit::yes;
    if (lacks == Fit::yes) {
        begin_item(out.json);
        out.json += '"';
        quote_ = kMarkerQuote;
    } else {
        read_bare(ends == Fit::yes ? '}' : take(rest, 1).front(), out);
    }
    return true;
}

bool LooseJson::open_marked(std::string_view& rest, Flow flow, CallArguments& out) {
    const Fit twice = fit_exactly(marker_, rest.substr(marker_.size()), flow);
    const Fit is_empty = twice == Fit::yes ? follows_a_value(rest.substr(2 * marker_.size()), flow) : twice;
    if (is_empty == Fit::maybe) return false;
    const bool is_doubled = twice == Fit::yes && is_empty == Fit::no;
    rest.remove_prefix(marker_.size() * (is_doubled ? 2 : 1));
    out.is_repaired = out.is_repaired || is_doubled;
    end_word(false, out);
    begin_item(out.json);
    out.json += '"';
    quote_ = kMarkerQuote;
    return true;
}

void LooseJson::begin_item(std::string& out) {
    out += std::exchange(comma_, {});
    awaits_value_ = false;
}

void LooseJson::read_bare(char c, CallArguments& out) {
    if (is_one_of(c, "{[(")) {
        end_word(false, out);
        begin_item(out.json);
        const char for_parenthesis = brackets_.empty() ? '{' : '[';
        brackets_ += c == '(' ? for_parenthesis : c;
        out.json += brackets_.back();
        awaits_value_ = brackets_.back() == '[';
    } else if (is_one_of(c, "}])")) {
        close_bracket(c, out);
    } else if (c == ',') {
        end_word(false, out);
        comma_ += c;
        awaits_value_ = brackets_.ends_with('[');
    } else if (c == ':' || c == '=') {
        end_word(true, out);
        out.json += ':';
        awaits_value_ = true;
    } else if (word_.empty() && is_one_of(c, "\"'")) {
        begin_item(out.json);
        quote_ = c;
        out.json += '"';
    } else if (!word_.empty() || !is_blank(c)) {
        begin_item(out.json);
        word_ += c;
    } else if (!brackets_.empty()) {
        (comma_.empty() ? out.json : comma_) += c;
    }
}

void LooseJson::close_bracket(char c, CallArguments& out) {
    end_word(false, out);
    const char expected = brackets_.ends_with('{') ? '}' : ']';
    if (brackets_.empty() || (c != expected && c != ')')) reading_ = Reading::garbled;
    if (reading_ == Reading::garbled) return;
    comma_.clear();
    awaits_value_ = false;
    out.json += expected;
    brackets_.pop_back();
    if (brackets_.empty()) reading_ = Reading::done;
}

void LooseJson::end_word(bool is_key, CallArguments& out) {
    if (word_.empty()) return;
    const std::string_view word = trim_right(word_);
    if (!is_key && Json::accept(json_spelling(word))) {
        out.json += json_spelling(word);
    } else {
        // With one of its quotes missing, it is unknown where a string began.
        if (word.find_first_of("\"'") != std::string_view::npos) reading_ = Reading::garbled;
        if (is_key && brackets_.size() == 1) keys_.emplace(word);
        out.is_repaired = out.is_repaired || !is_key;
        out.json += '"';
        append_escaped(word, out.json);
        out.json += '"';
    }
    out.json.append(word_, word.size());
    word_.clear();
}

}  // namespace reprise::chat
