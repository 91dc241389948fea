#include "speculation/copying/finder.h"

#include "base/text.h"

namespace reprise::speculation {
namespace {

// These count keys.
constexpr int kLongestMatch = 256;
constexpr int kLongCopy = 16;
constexpr int kShortMatch = 24;
constexpr int kLongPhrase = 8;
constexpr int kRejoinsBefore = 32;
constexpr int kRejoinsWithin = 150;

// A source's score is its match and these, which are tuned on `bench.edits`. The bonus for rejoining shrinks with the
// distance from the anchor, and for the shortest matches.
constexpr double kOwnBonus = 1;
constexpr double kRejoinBonus = 6;
constexpr double kFullRejoin = 6;
// A call's markup goes on in its order, however long the match with an earlier call's end is.
constexpr double kNextPhraseBonus = kLongestMatch;
constexpr int kMaxCandidates = 32;

}  // namespace

Finder::Finder(const Speller& speller, std::shared_ptr<const Corpus> library, TokenSpan phrases)
    : library_(std::move(library)) {
    phrases_.append(phrases, speller);
}

const Corpus& Finder::corpus(Origin origin) const {
    if (origin == Origin::library) return *library_;
    return origin == Origin::own ? own_ : phrases_;
}

int Finder::match_at(Origin origin, int place, int own_place) const {
    const std::string_view ours = own_.keys().substr(0, own_place).substr(std::max(0, own_place - kLongestMatch));
    return static_cast<int>(common_suffix(corpus(origin).keys().substr(0, place), ours));
}

void Finder::append(TokenSpan tokens, const Speller& speller) {
    const int old_end = own_.end();
    own_.append(tokens, speller);
    for (const Origin origin : kOrigins) move_anchor(origin, old_end);
}

// Follows the copy that was under way through the keys from `old_end` on.
void Finder::move_anchor(Origin origin, int old_end) {
    auto& [shift, anchor] = trail(origin);
    if (!shift) return;
    const std::string_view theirs = corpus(origin).keys().substr(old_end + *shift);
    const std::string_view ours = own_.keys().substr(old_end);
    const int end = old_end + static_cast<int>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
    if (end > old_end && match_at(origin, end + *shift, end) >= (origin == Origin::phrases ? kLongPhrase : kLongCopy))
        anchor = end + *shift;
}

void Finder::consider(Origin origin, int place, Finding& best) {
    const Corpus& in = corpus(origin);
    if (place <= 0 || place >= in.end() || in.keys()[place] == kTextEnd) return;
    const int match = match_at(origin, place, own_.end());
    const std::optional<int> anchor = trail(origin).anchor;
    const int past = anchor ? place - *anchor : kRejoinsWithin;
    const bool is_near = past >= (origin == Origin::phrases ? 0 : -kRejoinsBefore) && past < kRejoinsWithin;
    if (match < (is_near && origin != Origin::phrases ? 1 : Corpus::kRuns.front())) return;
    double score = match + (origin == Origin::own ? kOwnBonus : 0);
    if (is_near) {
        const double distance = past < 0 ? (kRejoinsWithin / 2.0) - past : past;
        score += std::min(1.0, match / kFullRejoin) * kRejoinBonus * (1 - (distance / kRejoinsWithin));
        if (origin == Origin::phrases && match >= kLongPhrase) score += kNextPhraseBonus;
    }
    if (score > best.score)
        best = {.source = {.corpus = &in, .place = place, .match = match},
                .origin = origin,
                .rejoins = is_near && match < kShortMatch,
                .score = score};
}

Finding Finder::find_in(Origin origin) {
    auto& [shift, anchor] = trail(origin);
    const Corpus& in = corpus(origin);
    Finding best;
    // In repetitive text the source that is being copied may be far down its chain.
    if (shift) consider(origin, own_.end() + *shift, best);
    for (int run = 0; run < count(Corpus::kRuns); ++run) {
        int place = in.latest_after(own_.keys(), run);
        for (int tried = 0; place > 0 && tried < kMaxCandidates; ++tried, place = in.earlier(place, run))
            consider(origin, place, best);
    }
    for (int past = -kRejoinsBefore; anchor && past < kRejoinsWithin; ++past) consider(origin, *anchor + past, best);
    shift = best.score > 0 ? std::optional(best.source.place - own_.end()) : std::nullopt;
    return best;
}

Finding Finder::find() {
    Finding best;
    for (const Origin origin : kOrigins) best = std::ranges::max(best, find_in(origin), {}, &Finding::score);
    return best;
}

}  // namespace reprise::speculation
