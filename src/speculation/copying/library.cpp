#include "speculation/copying/library.h"

#include <ranges>

namespace reprise::speculation {
namespace {

constexpr int kStride = 64;
// New text is added with this many tokens before it, so that a match can run into it.
constexpr int kOverlap = 16;
constexpr std::size_t kMostScopes = 256;
// A scope that has lost its corpus, or has none yet, takes a tenth as many tokens from the cache as there may be keys.
constexpr int kKeysPerRecentToken = 10;

}  // namespace

std::shared_ptr<const Corpus> Library::add(const cache::Prompt& prompt) {
    if (!prompt.is_cached) {
        Shelf alone;
        add_to(alone, prompt.tokens);
        return alone.corpus;
    }
    make_room();
    const auto [entry, is_new] = shelves_.try_emplace(prompt.scope);
    Shelf& shelf = entry->second;
    if (is_new && recent_) {
        for (const Tokens& path : recent_(prompt.scope, most_keys_ / kKeysPerRecentToken)) add_to(shelf, path);
    }
    add_to(shelf, prompt.tokens);
    shelf.last_used = ++now_;
    return shelf.corpus;
}

void Library::make_room() {
    int keys = 0;
    for (const Shelf& shelf : std::views::values(shelves_)) keys += shelf.corpus->end();
    while (keys > most_keys_ || shelves_.size() > kMostScopes) {
        const auto oldest = std::ranges::min_element(shelves_, {}, [](const auto& it) { return it.second.last_used; });
        keys -= oldest->second.corpus->end();
        shelves_.erase(oldest);
    }
}

// A false match of hashes would only cost a draft.
void Library::add_to(Shelf& shelf, TokenSpan tokens) const {
    int known = 0;
    std::size_t hash = 0;
    for (int end = kStride; end <= count(tokens); end += kStride) {
        hash = (31 * hash) + std::hash<std::string_view>()(bytes_of(tokens.subspan(end - kStride, kStride)));
        if (!shelf.prefixes.insert(hash).second) known = end;
    }
    shelf.corpus->append(tokens.subspan(std::max(0, known - kOverlap)), speller_);
    shelf.corpus->end_text();
}

}  // namespace reprise::speculation
