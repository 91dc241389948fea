// Text that the copier can search, whatever form it is in.
//
// An agent is shown a file with line numbers, and writes parts of it with JSON's escapes or as a patch. So a search
// goes by *keys*: the bytes that are left without blanks, backslashes, and the *lead* of each line, which is its
// indentation, number and diff marker. A line break is one key, whether it is escaped or not. The rest are *gaps*.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "speculation/speller.h"

namespace reprise::speculation {

// It stands between texts that do not continue each other, and for an image. No draft goes past it.
inline constexpr char kTextEnd = '\0';

// Returns the size of a number with its separator at the start of `text`, zero if there is none, and -1 if the text
// ends too soon to tell.
int line_number_size(std::string_view text);

// A *place* is a count of keys: the point after that many.
class Corpus {
public:
    // The lengths of the runs of keys that are indexed. The longer finds what is far down the shorter's chain.
    static constexpr std::array<int, 2> kRuns = {4, 16};

    void append(TokenSpan tokens, const Speller& speller);
    void end_text();

    std::size_t bytes() const;
    int end() const { return count(keys_); }
    std::string_view keys() const { return keys_; }
    std::string_view text() const { return text_; }
    // Returns the offset in the text of what follows the last key before a place.
    int offset(int place) const { return place == 0 ? 0 : key_ends_[place - 1]; }
    // Returns the text between a place and the next key, or the end.
    std::string_view gap(int place) const;
    // Returns the tokens from an offset on, or none if no token begins there.
    TokenSpan tokens_from(int offset) const;
    TokenSpan tokens() const { return tokens_; }

    // These walk the places that may follow the last run of `keys`, the latest first. Zero ends the walk.
    int latest_after(std::string_view keys, int run) const;
    int earlier(int place, int run) const { return chains_.at(run).earlier[place]; }

private:
    struct Chains {
        std::vector<int> latest;  // By hash. Its size is a power of two.
        std::vector<int> earlier;
    };

    void scan();
    void index();

    std::string text_;
    Tokens tokens_;
    std::vector<int> token_starts_;
    std::string keys_;
    std::vector<int> key_ends_;
    int scanned_ = 0;
    bool is_in_lead_ = false;
    std::array<Chains, kRuns.size()> chains_;
};

}  // namespace reprise::speculation
