#pragma once

#include <algorithm>
#include <unordered_set>

#include "contents.h"

namespace reprise::simulation {

// What a server with a perfect memory would compute.
class Floor {
public:
    // Remembers the tokens. Returns how many lie past the longest prefix seen before: at least one, for the logits.
    int add(TokenSpan tokens) {
        std::vector<Fingerprint> prefixes;
        Fingerprint prefix = 0;
        for (const Token token : tokens) prefixes.push_back(prefix = followed_by(prefix, token));
        const auto unseen = std::ranges::partition_point(prefixes, [&](Fingerprint p) { return seen_.contains(p); });
        seen_.insert(unseen, prefixes.end());
        return std::max(1, static_cast<int>(prefixes.end() - unseen));
    }

    int distinct_tokens() const { return count(seen_); }

private:
    std::unordered_set<Fingerprint> seen_;
};

}  // namespace reprise::simulation
