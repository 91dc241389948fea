#include "speculation/copying/respelling.h"

#include <optional>

#include "base/text.h"

namespace reprise::speculation {
namespace {

constexpr int kLongestLine = 400;
constexpr std::size_t kLongestSequel = 2048;
constexpr std::string_view kEscaped = "\n\t\r\"\\";
constexpr std::string_view kEscapeLetters = "ntr\"\\";

// How the reply's spelling differs from its source's.
struct Form {
    bool reads_escapes = false;
    bool writes_escapes = false;
    bool drops_numbers = false;
    // The start of each line's lead is replaced: this adds or changes a diff marker, or shifts the indentation.
    std::string old_lead;
    std::string new_lead;

    bool keeps_leads() const { return !drops_numbers && old_lead == new_lead; }
};

// Takes the rest of a JSON string from the front of `text`, without its closing quote.
std::string take_unescaped(std::string_view& text) {
    std::string plain;
    while (!text.empty() && text.front() != '"' && text.front() != '\n') {
        const std::size_t escape =
            text.size() > 1 && text.front() == '\\' ? kEscapeLetters.find(text[1]) : std::string_view::npos;
        plain += escape == std::string_view::npos ? text.front() : kEscaped[escape];
        text.remove_prefix(escape == std::string_view::npos ? 1 : 2);
    }
    return plain;
}

std::string with_escapes(std::string_view plain) {
    std::string text;
    for (const char c : plain) {
        const std::size_t escape = kEscaped.find(c);
        text += escape == std::string_view::npos ? std::string{c} : std::string{'\\', kEscapeLetters[escape]};
    }
    return text;
}

// Tells by the nearest sign whether the end of `text` lies in a JSON string.
bool seems_escaped(std::string_view text) {
    for (int looked = 0; !text.empty() && text.back() != '\n' && looked < kLongestLine;
         ++looked, text.remove_suffix(1)) {
        if (text.ends_with("\\n") || text.ends_with("\": \"") || text.ends_with("\":\"")) return true;
    }
    return false;
}

// The end of a long gap is enough, and bounds the work of a step.
std::string_view end_of_gap(const Corpus& corpus, int place) {
    const std::string_view gap = corpus.gap(place);
    return gap.substr(std::max(0, count(gap) - kLongestLine));
}

int slashes_before_key(const Corpus& corpus, int place) {
    const std::string_view gap = end_of_gap(corpus, place);
    return count(gap) - static_cast<int>(gap.find_last_not_of('\\') + 1);
}

// A line break or a quote in the match shows which side has more backslashes.
void find_escapes(const Corpus& reply, const Source& source, Form& form) {
    form.reads_escapes = seems_escaped(source.corpus->text().substr(0, source.corpus->offset(source.place)));
    form.writes_escapes = seems_escaped(reply.text());
    for (int back = 1; back <= source.match; ++back) {
        const char key = reply.keys()[reply.end() - back];
        if (key != '\n' && key != '"') continue;
        const int more =
            slashes_before_key(reply, reply.end() - back) - slashes_before_key(*source.corpus, source.place - back);
        // The quote that opens a JSON string is outside of it.
        if (more == 0 && key == '"' && back == source.match && form.writes_escapes) return;
        form.reads_escapes = more < 0 || (more == 0 && form.reads_escapes);
        form.writes_escapes = more > 0 || (more == 0 && form.reads_escapes);
        return;
    }
}

// Removes a line's number, and returns whether it had one. A colon or a bar has a blank of its own.
bool drop_number(std::string_view& line) {
    std::string_view rest = line.substr(std::min(line.size(), line.find_first_not_of(' ')));
    const int size = line_number_size(rest);
    if (size <= 0) return false;
    const char separator = take(rest, size).back();
    line = rest.substr((separator == ':' || separator == '|') && rest.starts_with(' ') ? 1 : 0);
    return true;
}

// Returns the lead of the line that begins at a place, without escapes and without any blank lines before it.
std::string lead_at(const Corpus& corpus, int place) {
    std::string lead;
    for (std::string_view gap = end_of_gap(corpus, place); !gap.empty();) {
        lead += take_unescaped(gap);
        lead += take(gap, std::min<std::size_t>(1, gap.size()));
    }
    lead.erase(0, lead.rfind('\n') + 1);
    return lead.substr(0, lead.find('\\'));
}

// Returns the place where the last line that has any keys begins.
std::optional<int> line_start(const Corpus& corpus, int place) {
    const int first = std::max(0, place - kLongestLine);
    const std::size_t found = corpus.keys().substr(first, std::max(0, place - first - 1)).rfind('\n');
    return found == std::string_view::npos ? std::nullopt : std::optional(first + static_cast<int>(found) + 1);
}

void find_leads(const Corpus& reply, const Source& source, Form& form) {
    const std::optional<int> theirs = line_start(*source.corpus, source.place);
    const std::optional<int> ours = line_start(reply, reply.end());
    const std::string read = theirs ? lead_at(*source.corpus, *theirs) : "";
    const std::string written = ours ? lead_at(reply, *ours) : "";
    std::string_view from = read;
    std::string_view to = written;
    form.drops_numbers = !drop_number(to) && drop_number(from);
    if (!ours || !theirs || to.size() != written.size()) return;
    const bool is_aligned = reply.end() - *ours == source.place - *theirs && source.match >= source.place - *theirs;
    if (is_aligned) {
        const std::size_t common = common_suffix(from, to);
        form.old_lead = from.substr(0, from.size() - common);
        form.new_lead = to.substr(0, to.size() - common);
    } else if (to.starts_with('+') || to.starts_with('-')) {
        form.old_lead = from.starts_with('+') || from.starts_with('-') ? from.substr(0, 1) : "";
        form.new_lead = to.substr(0, 1);
    }
}

std::string with_new_leads(std::string_view text, bool starts_line, const Form& form) {
    std::string result;
    for (; !text.empty(); starts_line = true) {
        std::string_view line = take(text, std::min(text.size() - 1, text.find('\n')) + 1);
        if (starts_line) {
            if (form.drops_numbers) drop_number(line);
            const bool has_old = line.starts_with(form.old_lead);
            if (has_old) line.remove_prefix(form.old_lead.size());
            // A blank line gets a marker, but no indentation.
            if (has_old && (line != "\n" || form.new_lead.size() == 1)) result += form.new_lead;
        }
        result += line;
    }
    return result;
}

std::string in_form(std::string_view text, bool starts_line, const Form& form) {
    if (form.reads_escapes == form.writes_escapes && form.keeps_leads()) return std::string(text);
    const std::string plain = form.reads_escapes ? take_unescaped(text) : std::string(take(text, text.size()));
    std::string lines = with_new_leads(plain, starts_line, form);
    if (!form.writes_escapes) return lines;
    return with_escapes(lines).append(text);
}

// Returns the forms that the next line may have. In a patch, each marker tends to be followed by the next of the three.
std::vector<Form> with_any_marker(const Form& form) {
    constexpr std::string_view kMarkers = " -+ -";
    std::vector<Form> forms = {form};
    const std::size_t marker = form.new_lead.size() == 1 ? kMarkers.find(form.new_lead) : std::string_view::npos;
    if (marker == std::string_view::npos) return forms;
    for (const char next : kMarkers.substr(marker + 1, 2)) forms.emplace_back(form).new_lead = next;
    return forms;
}

}  // namespace

std::vector<std::string> respell(const Corpus& reply, const Source& source, int keys) {
    Form form;
    find_escapes(reply, source, form);
    find_leads(reply, source, form);
    const std::string_view begun = reply.gap(reply.end());
    const int last = source.place + keys;
    std::string_view text = source.corpus->text();
    if (last < source.corpus->end()) text = text.substr(0, source.corpus->offset(last));
    text.remove_prefix(source.corpus->offset(source.place));
    text = text.substr(0, kLongestSequel);
    text = text.substr(0, text.find(kTextEnd));
    const bool starts_line = reply.keys().ends_with('\n');

    std::vector<std::string> sequels;
    for (const Form& each : starts_line ? with_any_marker(form) : std::vector{form}) {
        const std::string sequel = in_form(text, starts_line, each);
        if (sequel.starts_with(begun)) sequels.push_back(sequel.substr(begun.size()));
    }
    if (!sequels.empty()) return sequels;
    // The reply has other blanks than its source.
    const std::string_view gap = source.corpus->gap(source.place);
    take(text, gap.size() - slashes_before_key(*source.corpus, source.place));
    const bool is_indented = starts_line && !begun.ends_with(' ') && gap.ends_with("  ");
    return {(is_indented ? " " : "") + in_form(text, false, form)};
}

}  // namespace reprise::speculation
