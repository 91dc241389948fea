#pragma once

#include "base/scope.h"

namespace reprise::scheduler {

// Names a place in the tree by all that leads to it. Files find their way back into the tree by it.
class Anchor {
public:
    explicit Anchor(const Path& path) {
        hasher_.add(digest_of({path.scope}));
        advance(path.tokens);
    }

    void advance(TokenSpan tokens) { hasher_.add(bytes_of(tokens)); }
    Digest digest() const { return hasher_.digest(); }

private:
    Hasher hasher_;
};

}  // namespace reprise::scheduler
