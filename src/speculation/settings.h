#pragma once

#include <optional>

#include "speculation/speller.h"

namespace reprise::speculation {

inline constexpr int kLongestDraft = 63;

struct Settings {
    std::optional<Speller> copier;  // With it, drafts are also copied from known text.
    std::optional<int> length;      // If it is set, every draft is this long, whether it pays or not.
    double min_confidence = 0;      // A model's draft ends before a token that it finds less likely.
    int longest = kLongestDraft;    // This bounds the drafts whose length the controller chooses.
};

}  // namespace reprise::speculation
