#pragma once

#include <vector>

#include "speculation/acceptance.h"

namespace reprise::speculation {

// Drafts what followed the longest earlier occurrence of a text's end. Its grades tell the length of that match.
class Copier {
public:
    static constexpr Acceptance::Chances kAssumed = {0.2, 0.3, 0.4, 0.55, 0.7, 0.85, 0.93, 0.97};

    // Drafts `size` tokens, or none. Each call's text must extend that of the last.
    Guess guess(TokenSpan text, int size);

private:
    void index(TokenSpan text);

    // Chains of the positions that follow equal hashes, the latest first. Zero ends one.
    std::vector<int> latest_;
    std::vector<int> earlier_;
    int distance_ = 0;  // The last guess was copied from this far back.
};

}  // namespace reprise::speculation
