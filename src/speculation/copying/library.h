#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_set>

#include "cache/prompt.h"
#include "speculation/copying/corpus.h"

namespace reprise::speculation {

// The text of the cached conversations, in one corpus for each scope, so that no draft comes from another scope's.
class Library {
public:
    // Returns the paths that a scope has used last, the oldest first, with about so many distinct tokens.
    using Recent = std::function<std::vector<Tokens>(const Scope&, int tokens)>;

    static constexpr std::size_t kBudget = std::size_t{64} << 20U;

    Library(Speller speller, Recent recent, std::size_t budget = kBudget)
        : speller_(std::move(speller)), recent_(std::move(recent)), budget_(budget) {}

    // Adds what is new in a prompt, and returns a corpus that has all of it. An uncached prompt gets one of its own.
    std::shared_ptr<const Corpus> add(const cache::Prompt& prompt);
    const Speller& speller() const { return speller_; }
    // Replies under way keep their corpus.
    void forget(const Scope& scope) { shelves_.erase(scope); }

private:
    struct Shelf {
        std::shared_ptr<Corpus> corpus = std::make_shared<Corpus>();
        std::unordered_set<std::size_t> prefixes;  // The hashes of those that it has, at every stride.
        std::uint64_t last_used = 0;
    };

    // Returns the bytes that are free.
    std::size_t make_room();
    void add_to(Shelf& shelf, TokenSpan tokens) const;

    Speller speller_;
    Recent recent_;
    std::size_t budget_;
    std::map<Scope, Shelf> shelves_;
    std::uint64_t now_ = 0;
};

}  // namespace reprise::speculation
