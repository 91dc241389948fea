#pragma once

#include <array>

#include "types/token.h"

namespace reprise::speculation {

// A drafter grades each token by how sure it is, from 0 up.
inline constexpr int kGrades = 8;

struct Guess {
    Tokens tokens;
    std::vector<int> grades;
};

// The chance that a drafted token is right if those before it are, by its grade.
class Acceptance {
public:
    using Chances = std::array<double, kGrades>;

    // `fade` is the weight that a trial keeps at each later one of its grade.
    Acceptance(const Chances& assumed, double fade);
    // Returns the start for a new reply, which begins with these chances and soon follows its own.
    Acceptance fresh() const;

    double chance(int grade) const { return tallies_.at(grade).chance(); }
    // Returns the chance of a token that is yet to be drafted.
    double usual_chance() const { return all_.chance(); }
    // Scores a guess against the tokens that were then sampled, whether it was verified or not.
    void score(const Guess& guess, TokenSpan truth);

private:
    struct Counts {
        double hits = 0;
        double trials = 0;

        // No run of hits makes a draft certain, or the longest would always seem best.
        double chance() const { return std::min(0.99, hits / trials); }
    };

    static Counts assume(double chance);

    std::array<Counts, kGrades> tallies_;
    Counts all_;
    double fade_;
};

}  // namespace reprise::speculation
