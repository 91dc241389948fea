#include "speculation/copying/copier.h"

#include <cmath>
#include <utility>

#include "base/text.h"

namespace reprise::speculation {
namespace {

// The reply's corpus begins with this many tokens of the prompt.
constexpr int kRunUp = 16;
constexpr int kKeysPerToken = 5;
// A guess after a short match is not verified far, so it gets only these tokens and two for each key of the match.
constexpr int kShortestGuess = 8;

// The shortest match of each band, in keys.
constexpr std::array kBands = {0, 4, 6, 8, 12, 16, 24, 40, 80, 200};
// A copy ends most often where a line does.
enum Spot : std::uint8_t { kInLine, kAtBreak, kAfterBreak, kSpots };

// The log-odds of a kind of source in the first band, and what each band adds. They are fitted to `bench.edits`.
struct Odds {
    std::array<double, kSpots> at_spot;
    double per_band;
};
constexpr std::array<Odds, 5> kOddsOfKinds = {{
    {{-1.6, -1.1, -2.2}, 0.67},  // The reply itself.
    {{-1.2, -0.4, 0.3}, 0.71},   // The same, rejoined.
    {{-1.0, -3.2, -3.1}, 0.67},  // The library.
    {{-1.2, -0.8, -1.5}, 0.72},  // The same, rejoined.
    {{1.0, -0.5, 1.0}, 0.46},    // The phrases.
}};
constexpr int kForcedGrade = kOddsOfKinds.size() * kSpots * kBands.size();
// The model may split forced text into other tokens.
constexpr double kChanceOfForced = 0.97;

int grade_of(const Finding& found, Spot spot, int match) {
    const int kind = (2 * static_cast<int>(found.origin)) + (found.rejoins && found.origin != Origin::phrases ? 1 : 0);
    const int band = static_cast<int>(std::ranges::upper_bound(kBands, match) - kBands.begin()) - 1;
    return (((kind * kSpots) + spot) * count(kBands)) + band;
}

}  // namespace

Acceptance::Chances Copier::assumed() {
    Acceptance::Chances chances;
    for (const auto& [at_spot, per_band] : kOddsOfKinds) {
        for (const double first : at_spot) {
            for (int band = 0; band < count(kBands); ++band)
                chances.push_back(1 / (1 + std::exp(-first - (band * per_band))));
        }
    }
    chances.push_back(kChanceOfForced);
    return chances;
}

Copier::Copier(const Speller& speller, std::shared_ptr<const Corpus> library, TokenSpan prompt, TokenSpan phrases)
    : speller_(&speller), finder_(speller, std::move(library), phrases), length_(std::max(0, count(prompt) - kRunUp)) {}

Guess Copier::guess(TokenSpan text, int size, std::string_view forced) {
    finder_.append(text.subspan(std::exchange(length_, count(text))), *speller_);
    const Finding found = finder_.find();
    if (size == 0) return {};
    Guess guess = found.score > 0 ? copy(found, std::min(size, kShortestGuess + (2 * found.source.match))) : Guess();
    if (!forced.empty()) put_first(forced, size, guess);
    return guess;
}

Guess Copier::copy(const Finding& found, int size) const {
    const std::vector<std::string> sequels = respell(finder_.reply(), found.source, kKeysPerToken * (size + 2));
    Guess guess{.tokens = tokens_as_in(found.source, sequels.front(), size)};
    for (const std::string& sequel : sequels) {
        if (guess.tokens.empty()) guess.tokens = tokens_after_last(sequel);
    }
    guess.tokens.resize(std::min(size, count(guess.tokens)));

    int match = found.source.match;
    Spot spot = finder_.reply().keys().ends_with('\n') ? kAfterBreak : kInLine;
    for (const Token token : guess.tokens) {
        const std::string piece = speller_->piece(token);
        const auto keys = static_cast<int>(std::ranges::count_if(piece, std::not_fn(is_blank)));
        if (contains(piece, "\n") || contains(piece, "\\")) spot = kAtBreak;
        guess.grades.push_back(grade_of(found, spot, match));
        match += keys;
        const bool is_in_lead = spot == kAtBreak || (spot == kAfterBreak && (keys == 0 || piece == "n"));
        spot = is_in_lead ? kAfterBreak : kInLine;
    }
    return guess;
}

// A copy that begins with the forced text stays, and so tells how its last token goes on.
void Copier::put_first(std::string_view forced, int size, Guess& guess) const {
    std::string copied;
    int covered = 0;
    for (; covered < count(guess.tokens) && copied.size() < forced.size(); ++covered)
        copied += speller_->piece(guess.tokens[covered]);
    if (copied.starts_with(forced)) {
        std::fill_n(guess.grades.begin(), covered - (copied.size() > forced.size() ? 1 : 0), kForcedGrade);
        return;
    }
    // One character may only seem forced, where the other choices are beyond ASCII.
    if (forced.size() == 1 && !guess.tokens.empty()) return;
    guess.tokens = speller_->tokenize(whole_characters(forced));
    guess.tokens.resize(std::min(size, count(guess.tokens)));
    guess.grades.assign(guess.tokens.size(), kForcedGrade);
    // The last token may grow into what follows the forced text.
    if (!guess.grades.empty()) guess.grades.back() = grade_of({.origin = Origin::phrases}, kAtBreak, 0);
}

// A source's own tokens need no tokenizer, and are right even where the model has spelled it in an unusual way.
Tokens Copier::tokens_as_in(const Source& source, std::string_view sequel, int size) const {
    const Corpus& reply = finder_.reply();
    const std::string_view text = source.corpus->text();
    const int from = source.corpus->offset(source.place) + count(reply.gap(reply.end()));
    if (from >= count(text) || sequel.empty() || !text.substr(from).starts_with(sequel)) return {};
    const TokenSpan rest = source.corpus->tokens_from(from);
    // A reply that has come back to its own last words is in a loop.
    const int most = source.corpus == &reply && !rest.empty() ? size : std::min(size, count(rest));
    Tokens tokens;
    for (int i = 0; i < most && !is_image_token(rest[i % rest.size()]); ++i) tokens.push_back(rest[i % rest.size()]);
    return tokens;
}

// Returns none if the tokenizer would have joined the text's start with the reply's last token. The text may
// end within a token, so that one is left out.
Tokens Copier::tokens_after_last(std::string_view sequel) const {
    const Token last = finder_.reply().tokens().back();
    const Tokens tokens = speller_->tokenize(whole_characters(speller_->piece(last).append(sequel)));
    return count(tokens) < 2 || tokens.front() != last ? Tokens() : Tokens(tokens.begin() + 1, tokens.end() - 1);
}

}  // namespace reprise::speculation
