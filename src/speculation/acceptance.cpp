#include "speculation/acceptance.h"

namespace reprise::speculation {
namespace {

constexpr double kAssumedTrials = 3;
constexpr double kReplyFade = 0.97;

}  // namespace

Acceptance::Counts Acceptance::assume(double chance) {
    return {.hits = chance * kAssumedTrials, .trials = kAssumedTrials};
}

Acceptance::Acceptance(const Chances& assumed, double fade) : all_(assume(assumed[kGrades / 2])), fade_(fade) {
    std::ranges::transform(assumed, tallies_.begin(), assume);
}

Acceptance Acceptance::fresh() const {
    Chances chances{};
    std::ranges::transform(tallies_, chances.begin(), &Counts::chance);
    Acceptance copy(chances, kReplyFade);
    copy.all_ = assume(usual_chance());
    return copy;
}

void Acceptance::score(const Guess& guess, TokenSpan truth) {
    const int right = common_prefix(guess.tokens, truth);
    for (int i = 0; i < std::min({right + 1, count(guess.tokens), count(truth)}); ++i) {
        for (Counts* tally : {&tallies_.at(guess.grades[i]), &all_})
            *tally = {.hits = (fade_ * tally->hits) + (i < right ? 1 : 0), .trials = (fade_ * tally->trials) + 1};
    }
}

}  // namespace reprise::speculation
