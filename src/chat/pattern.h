#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace reprise::chat {

// Whether more of a streamed text may come.
enum class Flow : std::uint8_t { open, cut_off, complete };

enum class Fit : std::uint8_t { no, maybe, yes };

struct Match {
    Fit fit = Fit::no;
    std::size_t size = 0;
};

// A marker as a model may write it: whitespace may differ from the sample's, and any word may replace a number.
class Pattern {
public:
    Pattern() = default;
    explicit Pattern(std::string_view sample);

    // Matches at the start of `text`. Blanks after the marker are not part of it.
    Match match(std::string_view text, Flow flow) const;

    const std::string& sample() const { return sample_; }
    bool empty() const { return shape_.empty(); }
    char first() const { return shape_.c_str()[0]; }

private:
    std::string sample_;
    std::string shape_;
};

// Returns the first pattern's match that succeeds or is still undecided.
Match match_first(std::span<const Pattern> patterns, std::string_view text, Flow flow);

// The fit of a text that ends too soon to tell.
inline Fit undecided(Flow flow) { return flow == Flow::open ? Fit::maybe : Fit::no; }

// Swaps yes and no. What is undecided stays so.
inline Fit unless(Fit fit) {
    if (fit == Fit::maybe) return fit;
    return fit == Fit::no ? Fit::yes : Fit::no;
}

// Whether `text` begins with `marker`, byte for byte.
Fit fit_exactly(std::string_view marker, std::string_view text, Flow flow);

struct Named {
    Fit fit = Fit::no;
    std::string_view name;
    std::size_t size = 0;
};

// Matches a name between two markers, of which the second may be empty.
Named match_name(const Pattern& before, std::span<const Pattern> afters, std::string_view text, Flow flow);

}  // namespace reprise::chat
