#include "chat/loose_json.h"

#include "base/text.h"
#include "chat/json.h"

namespace reprise::chat {
namespace {

constexpr char kMarkerQuote = '\x01';

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

std::string_view json_spelling(std::string_view word) {
    if (word == "True") return "true";
    if (word == "False") return "false";
    return word == "None" ? "null" : word;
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

bool LooseJson::read(std::string_view& rest, Flow flow, std::string& out) {
    while (!rest.empty()) {
        if (!marker_.empty() && (quote_ == 0 || quote_ == kMarkerQuote)) {
            if (rest.starts_with(marker_)) {
                end_word(false, out);
                quote_ = quote_ == 0 ? kMarkerQuote : '\0';
                out += '"';
                rest.remove_prefix(marker_.size());
                continue;
            }
            if (flow == Flow::open && marker_.starts_with(rest)) return false;
        }
        if (quote_ != 0) {
            if (!read_quoted(rest, flow, out)) return false;
        } else if (read_bare(take(rest, 1).front(), out)) {
            return true;
        }
    }
    return false;
}

// Reads a character or an escape. Returns false if it has to wait for more.
bool LooseJson::read_quoted(std::string_view& rest, Flow flow, std::string& out) {
    const bool raw = quote_ == kMarkerQuote;
    if (!raw && rest == "\\" && flow == Flow::open) return false;
    const char escaped = !raw && rest.size() > 1 && rest[0] == '\\' ? rest[1] : '\0';
    if (escaped == '\'') {
        out += take(rest, 2).back();
    } else if (is_one_of(escaped, "\"\\/bfnrtu")) {
        out += take(rest, 2);
    } else if (!raw && rest[0] == quote_) {
        rest.remove_prefix(1);
        quote_ = 0;
        out += '"';
    } else {
        append_escaped(take(rest, 1), out);
    }
    return true;
}

// Returns whether `c` ends the value.
bool LooseJson::read_bare(char c, std::string& out) {
    if (is_one_of(c, "{[(")) {
        end_word(false, out);
        const char for_parenthesis = depth_++ == 0 ? '{' : '[';
        out += c == '(' ? for_parenthesis : c;
    } else if (is_one_of(c, "}])")) {
        end_word(false, out);
        const char for_parenthesis = --depth_ == 0 ? '}' : ']';
        out += c == ')' ? for_parenthesis : c;
        return depth_ <= 0;
    } else if (is_one_of(c, ",:=")) {
        end_word(c != ',', out);
        out += c == ',' ? ',' : ':';
    } else if (word_.empty() && is_one_of(c, "\"'")) {
        quote_ = c;
        out += '"';
    } else if (!word_.empty() || !is_blank(c)) {
        word_ += c;
    } else if (depth_ > 0) {
        out += c;
    }
    return false;
}

void LooseJson::end_word(bool is_key, std::string& out) {
    if (word_.empty()) return;
    const std::string_view word = trim_right(word_);
    if (!is_key && Json::accept(json_spelling(word))) {
        out += json_spelling(word);
    } else {
        out += '"';
        append_escaped(word, out);
        out += '"';
    }
    out.append(word_, word.size());
    word_.clear();
}

}  // namespace reprise::chat
