#include "speculation/copying/corpus.h"

#include <bit>
#include <utility>

#include "base/text.h"

namespace reprise::speculation {
namespace {

constexpr std::size_t kLongestLineNumber = 7;
constexpr std::size_t kFewestChains = 256;

// Claude Code writes a tab or an arrow after a line's number, OpenCode a colon, and others a bar.
constexpr std::array<std::string_view, 5> kNumberSeparators = {"\t", "\\t", "\xE2\x86\x92", ":", "|"};

struct Symbol {
    char value = 0;
    int size = 0;  // Zero if the text ends too soon to tell.
};

// Any number of backslashes makes one escape, since JSON doubles those of a literal in the code.
Symbol first_symbol(std::string_view text) {
    constexpr int kLongestEscape = 16;
    const std::size_t slashes = text.substr(0, kLongestEscape).find_first_not_of('\\');
    if (slashes == std::string_view::npos)
        return {.value = ' ', .size = count(text) < kLongestEscape ? 0 : kLongestEscape};
    const int size = static_cast<int>(slashes);
    if (size == 0) return {.value = text.front(), .size = 1};
    if (text[slashes] == 'n') return {.value = '\n', .size = size + 1};
    return {.value = ' ', .size = size + (text[slashes] == 't' || text[slashes] == 'r' ? 1 : 0)};
}

std::size_t chain_of(std::string_view run, std::size_t chains) {
    return std::hash<std::string_view>()(run) & (chains - 1);
}

}  // namespace

int line_number_size(std::string_view text) {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    const std::string_view start = text.substr(0, kLongestLineNumber + 1);
    const auto digits = static_cast<std::size_t>(std::ranges::find_if_not(start, is_digit) - start.begin());
    if (digits == 0 || digits > kLongestLineNumber) return 0;
    for (const std::string_view rest = text.substr(digits); const std::string_view separator : kNumberSeparators) {
        if (rest.starts_with(separator)) return static_cast<int>(digits + separator.size());
        if (separator.starts_with(rest)) return -1;
    }
    return 0;
}

void Corpus::append(TokenSpan tokens, const Speller& speller) {
    for (const Token token : tokens) {
        tokens_.push_back(token);
        token_starts_.push_back(count(text_));
        text_ += is_image_token(token) ? std::string(1, kTextEnd) : speller.piece(token);
    }
    scan();
    index();
}

void Corpus::end_text() { append({&kEndOfPhrase, 1}, {}); }

std::size_t Corpus::bytes() const {
    std::size_t numbers = tokens_.size() + token_starts_.size() + key_ends_.size();
    for (const auto& [latest, earlier] : chains_) numbers += latest.size() + earlier.size();
    return text_.size() + keys_.size() + (numbers * sizeof(int));
}

void Corpus::scan() {
    while (scanned_ < count(text_)) {
        const std::string_view rest = text().substr(scanned_);
        const int number = is_in_lead_ ? line_number_size(rest) : 0;
        const Symbol symbol = number == 0 ? first_symbol(rest) : Symbol{.value = ' ', .size = std::max(0, number)};
        if (symbol.size == 0) return;
        scanned_ += symbol.size;
        const bool is_break = symbol.value == '\n';
        const bool is_marker = symbol.value == '+' || symbol.value == '-';
        if (is_in_lead_ ? is_blank(symbol.value) || is_marker : is_blank(symbol.value) && !is_break) continue;
        keys_ += symbol.value;
        key_ends_.push_back(scanned_);
        is_in_lead_ = is_break;
    }
}

void Corpus::index() {
    for (std::size_t run = 0; run < kRuns.size(); ++run) {
        auto& [latest, earlier] = chains_.at(run);
        const int length = kRuns.at(run);
        if (latest.size() < std::max(kFewestChains, keys_.size() / 4)) {
            latest.assign(std::max(kFewestChains, std::bit_ceil(keys_.size() / 2)), 0);
            earlier.clear();
        }
        earlier.resize(std::max(count(earlier), length));
        for (int place = count(earlier); place <= end(); ++place)
            earlier.push_back(
                std::exchange(latest[chain_of(keys().substr(place - length, length), latest.size())], place));
    }
}

int Corpus::latest_after(std::string_view keys, int run) const {
    const std::vector<int>& latest = chains_.at(run).latest;
    const int length = kRuns.at(run);
    return count(keys) < length || latest.empty() ? 0
                                                  : latest[chain_of(keys.substr(keys.size() - length), latest.size())];
}

std::string_view Corpus::gap(int place) const {
    const int next = place < end() ? key_ends_[place] - 1 : count(text_);
    return text().substr(offset(place), next - offset(place));
}

TokenSpan Corpus::tokens_from(int offset) const {
    const auto start = std::ranges::lower_bound(token_starts_, offset);
    if (start == token_starts_.end() || *start != offset) return {};
    return tokens().subspan(start - token_starts_.begin());
}

}  // namespace reprise::speculation
