#include "cache/checkpoint_hints.h"

#include <algorithm>

#include "types/token.h"

namespace reprise::cache {
namespace {

// A template that rewrites a message leaves its first few tokens, the role, as they were.
constexpr int kLongestRole = 8;
// Two texts can agree by chance a little past their true divergence, where the next text will not ("10:17", "10:27",
// "11:07").
constexpr int kChanceAgreement = 8;
// A long message is mostly a document or standing instructions. What varies, the question or the date, comes last.
constexpr int kLongMessage = 2048;
constexpr int kVaryingEnd = 512;
constexpr double kEndVaries = 0.25;

// Returns the message start at most `reach` before `position`. Without one it returns the token before `position`,
// which may merge with what follows.
int start_before(const PromptStructure& structure, int position, int reach) {
    const auto after = std::ranges::upper_bound(structure.message_starts, position);
    const bool near = after != structure.message_starts.begin() && position - *(after - 1) <= reach;
    return near ? *(after - 1) : position - 1;
}

}  // namespace

void add_hint(CheckpointHints& hints, const CheckpointHint& hint) {
    const auto place = std::ranges::lower_bound(hints, hint.position, {}, &CheckpointHint::position);
    if (place == hints.end() || place->position != hint.position) {
        hints.insert(place, hint);
        return;
    }
    place->reuse_probability = std::max(place->reuse_probability, hint.reuse_probability);
    place->lasting = place->lasting || hint.lasting;
}

CheckpointHints checkpoint_hints(const PromptStructure& structure, int length, int known, int resume) {
    CheckpointHints hints;
    // The last token is always computed, for its logits.
    const auto add = [&](int position, double reuse_probability, bool lasting = false) {
        add_hint(
            hints,
            {.position = std::min(position, length - 1), .reuse_probability = reuse_probability, .lasting = lasting});
    };
    const auto& starts = structure.message_starts;
    for (int i = 0; i < count(starts); ++i) {
        add(starts[i], kPossible);
        const int end = i + 1 < count(starts) ? starts[i + 1] : length;
        if (end - starts[i] >= kLongMessage) add(end - kVaryingEnd, kEndVaries);
    }
    for (const int end : structure.image_ends) add(end, kLikely);
    if (starts.size() > 1) add(starts[1], kLikely);  // The end of the tools and system text.
    add(start_before(structure, length, kLongestGenerationPrompt), kCertain);
    if (structure.next_turn) add(start_before(structure, *structure.next_turn, kLongestRole), kCertain);
    if (known > resume) {
        add(known, kLikely, true);
        if (known < length && known - resume > 8 * kChanceAgreement) add(known - kChanceAgreement, kLikely, true);
    }
    return hints;
}

}  // namespace reprise::cache
