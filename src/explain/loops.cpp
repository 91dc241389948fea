#include "explain/loops.h"

#include <algorithm>
#include <bitset>

#include "base/text.h"

namespace reprise::explain {
namespace {

constexpr std::size_t kLongestUnit = 4096;
constexpr std::size_t kFewestRepeats = 6;
static_assert(kLongestUnit * kFewestRepeats <= kBytesForLoops);

// Ordinary replies do repeat a value, a rule or an empty row many times, but hardly a sentence. So the bytes that a
// loop must have filled depend on whether its unit has as many different letters as a sentence.
constexpr std::size_t kLettersOfSentence = 12;
constexpr std::size_t kShortestLoopOfSentences = 2048;
constexpr std::size_t kShortestLoop = 4096;

bool is_like_sentence(std::string_view unit) {
    std::bitset<256> letters;
    for (const char c : unit) {
        const auto byte = static_cast<unsigned char>(c);
        if (byte >= 0x80 || (byte >= 'a' && byte <= 'z')) letters.set(byte);
    }
    return letters.count() >= kLettersOfSentence;
}

std::size_t characters_in(std::string_view text) {
    return std::ranges::count_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80U; });
}

}  // namespace

std::optional<Loop> find_loop(std::string_view reply) {
    for (std::size_t period = 1; period <= std::min(kLongestUnit, reply.size() / kFewestRepeats);) {
        const std::size_t matched = common_suffix(reply, reply.substr(0, reply.size() - period));
        const std::size_t length = matched + period;
        const std::string_view unit = reply.substr(reply.size() - period);
        if (length >= kFewestRepeats * period &&
            length >= (is_like_sentence(unit) ? kShortestLoopOfSentences : kShortestLoop))
            return Loop{.characters = characters_in(unit), .repeats = length / period};
        // A period that fits into the match reaches no further back than this one, by Fine and Wilf's theorem.
        period = std::max(period + 1, matched);
    }
    return std::nullopt;
}

std::string advice_on_loop(const LoopSettings& settings) {
    std::string advice = settings.is_greedy ? "Its sampling is greedy: raise its temperature"
                                            : "Use the sampling settings that the model's authors advise";
    advice += settings.has_dry_penalty ? ", or raise --dry-multiplier and --dry-penalty-last-n."
                                       : ", or penalize repeats with --dry-multiplier 0.8 --dry-penalty-last-n 2048.";
    if (!settings.has_limit) advice += " It may go on until the context is full: stop it, and set max_tokens or -n.";
    return advice;
}

}  // namespace reprise::explain
