#pragma once

#include <vector>

#include "types/token.h"

namespace reprise::speculation {

struct Guess {
    Tokens tokens;
    std::vector<int> grades;  // A drafter gives the same grade to tokens of which it is equally sure.
};

// The chance that a drafted token is right if those before it are, by its grade.
//
// Its log-odds are the sum of two estimates: one for the grade, and one for all, through which a miss in one grade
// warns the others. Each is as quick to move as it is uncertain, so a long run of hits is not forgotten at one miss.
class Acceptance {
public:
    using Chances = std::vector<double>;

    // `assumed` has one chance for each grade. `doubt` is the variance with which a reply's estimates begin.
    Acceptance(const Chances& assumed, double doubt);
    // Returns the start for a new reply, which begins with these chances and soon follows its own.
    Acceptance fresh() const;

    double chance(int grade) const;
    // Returns the chance of a token that is yet to be drafted.
    double usual_chance() const { return usual_chance_; }
    // Scores a guess against the tokens that were then sampled, whether it was verified or not.
    void score(const Guess& guess, TokenSpan truth);

private:
    struct Estimate {
        double log_odds = 0;
        double variance = 0;
    };

    void add_trial(int grade, bool is_hit);

    std::vector<Estimate> grades_;
    Estimate all_;
    double doubt_;
    double drift_;  // Each trial adds this much variance.
    double usual_chance_;
    double usual_trials_;
};

}  // namespace reprise::speculation
