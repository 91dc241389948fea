#pragma once

#include <vector>

#include "types/scope.h"

namespace reprise::kv {

// The hash of a scope and a token prefix. A file carries that of the prefix before it, and so finds its place in the
// tree.
class PrefixHash {
public:
    explicit PrefixHash(const Path& path) {
        hasher_.add(digest_of({path.scope}));
        advance(path.tokens);
    }

    void advance(TokenSpan tokens) { hasher_.add(bytes_of(tokens)); }
    Digest digest() const { return hasher_.digest(); }

private:
    Hasher hasher_;
};

// Keeps the hash states along the path that was last followed. A long path has hundreds of files, and without them each
// would be hashed from the root.
class PrefixHasher {
public:
    // Goes back to the root. What is then followed again is not hashed again.
    void begin(const Scope& scope) {
        length_ = 0;
        if (!milestones_.empty() && scope == scope_) return;
        scope_ = scope;
        tokens_.clear();
        milestones_ = {PrefixHash({scope, {}})};
    }

    void follow(TokenSpan tokens) {
        const TokenSpan known = TokenSpan(tokens_).subspan(length_, std::min(tokens.size(), tokens_.size() - length_));
        if (!std::ranges::equal(known, tokens)) {
            const std::size_t kept = length_ + common_prefix(known, tokens);
            while ((milestones_.size() - 1) * kStride > kept) milestones_.pop_back();
            tokens_.resize(length_);
            tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
        }
        length_ += tokens.size();
    }

    // Returns all that was followed since begin().
    Path path() const { return {scope_, TokenSpan(tokens_).first(length_)}; }

    // `position` must be on path().
    Digest hash_at(int position) {
        const TokenSpan tokens = path().tokens.first(position);
        const std::size_t last = tokens.size() / kStride;
        for (std::size_t next = milestones_.size(); next <= last; ++next) {
            milestones_.push_back(milestones_.back());
            milestones_.back().advance(tokens.subspan((next - 1) * kStride, kStride));
        }
        PrefixHash prefix_hash = milestones_[last];
        prefix_hash.advance(tokens.subspan(last * kStride));
        return prefix_hash.digest();
    }

private:
    static constexpr std::size_t kStride = 4096;

    Scope scope_;
    Tokens tokens_;
    std::size_t length_ = 0;
    std::vector<PrefixHash> milestones_;  // There is one at the root, and one after each kStride of tokens.
};

}  // namespace reprise::kv
