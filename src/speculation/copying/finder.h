#pragma once

#include <array>
#include <memory>
#include <optional>

#include "speculation/copying/respelling.h"

namespace reprise::speculation {

// A reply copies from its own text, from its scope's, and from the phrases of its calls' format.
enum class Origin : std::uint8_t { own, library, phrases };

struct Finding {
    Source source;
    Origin origin = Origin::own;
    bool rejoins = false;  // Its match is short, but it lies just after where a long copy has ended.
    double score = 0;      // Zero if there is no source.
};

// Finds the source that a reply is most likely to go on like.
class Finder {
public:
    Finder(const Speller& speller, std::shared_ptr<const Corpus> library, TokenSpan phrases);

    const Corpus& reply() const { return own_; }
    void append(TokenSpan tokens, const Speller& speller);
    Finding find();

private:
    static constexpr std::array kOrigins = {Origin::own, Origin::library, Origin::phrases};

    // How the reply has last used a corpus.
    struct Trail {
        std::optional<int> shift;   // The place that it was copying from, less its own end.
        std::optional<int> anchor;  // The place where its last long copy ended.
    };

    const Corpus& corpus(Origin origin) const;
    Trail& trail(Origin origin) { return trails_.at(static_cast<std::size_t>(origin)); }
    int match_at(Origin origin, int place, int own_place) const;
    void move_anchor(Origin origin, int old_end);
    Finding find_in(Origin origin);
    void consider(Origin origin, int place, Finding& best);

    std::shared_ptr<const Corpus> library_;
    Corpus phrases_;
    Corpus own_;
    std::array<Trail, kOrigins.size()> trails_;
};

}  // namespace reprise::speculation
