#include "speculation/copying/library.h"

#include <ranges>

namespace reprise::speculation {
namespace {

constexpr int kStride = 64;
// New text is added with this many tokens before it, so that a match can run into it.
constexpr int kOverlap = 16;
constexpr std::size_t kMostScopes = 256;
// A new corpus takes from the cache what fills about a quarter of the free room, at 60 bytes a token.
constexpr std::size_t kRoomPerRecentToken = 240;

}  // namespace

std::shared_ptr<const Corpus> Library::add(const cache::Prompt& prompt) {
    if (!prompt.is_cached) {
        Shelf alone;
        add_to(alone, prompt.tokens);
        return alone.corpus;
    }
    const std::size_t room = make_room();
    const auto [entry, is_new] = shelves_.try_emplace(prompt.scope);
    Shelf& shelf = entry->second;
    if (is_new && recent_) {
        for (const Tokens& path : recent_(prompt.scope, static_cast<int>(room / kRoomPerRecentToken)))
            add_to(shelf, path);
    }
    add_to(shelf, prompt.tokens);
    shelf.last_used = ++now_;
    return shelf.corpus;
}

std::size_t Library::make_room() {
    std::size_t used = 0;
    for (const Shelf& shelf : std::views::values(shelves_)) used += shelf.corpus->bytes();
    while (used > budget_ || shelves_.size() > kMostScopes) {
        const auto oldest = std::ranges::min_element(shelves_, {}, [](const auto& it) { return it.second.last_used; });
        used -= oldest->second.corpus->bytes();
        shelves_.erase(oldest);
    }
    return budget_ - used;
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
