#include "cache/marks.h"

#include <algorithm>

#include "base/token.h"

namespace reprise::cache {
namespace {

// A template that rewrites a message leaves its first few tokens, the role, as they were.
constexpr int kLongestRole = 8;
// Two texts can agree by chance a little past where they part: the next may not ("10:17", "10:27", "11:07").
constexpr int kChanceAgreement = 8;
// A long message is mostly a document or standing instructions. What varies, the question or the date, comes last.
constexpr int kLongMessage = 2048;
constexpr int kVaryingEnd = 512;
constexpr double kEndVaries = 0.25;

// The message start at most `reach` before `position`, or else the token before it, which may merge with what follows.
int start_before(const Outline& outline, int position, int reach) {
    const auto after = std::ranges::upper_bound(outline.message_starts, position);
    const bool near = after != outline.message_starts.begin() && position - *(after - 1) <= reach;
    return near ? *(after - 1) : position - 1;
}

}  // namespace

void add_mark(Marks& marks, const Mark& mark) {
    const auto place = std::ranges::lower_bound(marks, mark.position, {}, &Mark::position);
    if (place == marks.end() || place->position != mark.position) {
        marks.insert(place, mark);
        return;
    }
    place->chance = std::max(place->chance, mark.chance);
    place->lasting = place->lasting || mark.lasting;
}

Marks mark_prompt(const Outline& outline, int length, int known, int resume) {
    Marks marks;
    // The last token is always computed, for its logits.
    const auto add = [&](int position, double chance, bool lasting = false) {
        add_mark(marks, {.position = std::min(position, length - 1), .chance = chance, .lasting = lasting});
    };
    const auto& starts = outline.message_starts;
    for (int i = 0; i < count(starts); ++i) {
        add(starts[i], kPossible);
        const int end = i + 1 < count(starts) ? starts[i + 1] : length;
        if (end - starts[i] >= kLongMessage) add(end - kVaryingEnd, kEndVaries);
    }
    for (const int end : outline.image_ends) add(end, kLikely);
    if (starts.size() > 1) add(starts[1], kLikely);  // The end of the tools and system text.
    add(start_before(outline, length, kLongestGenerationPrompt), kCertain);
    if (outline.next_turn) add(start_before(outline, *outline.next_turn, kLongestRole), kCertain);
    if (known > resume) {
        add(known, kLikely, true);
        if (known < length && known - resume > 8 * kChanceAgreement) add(known - kChanceAgreement, kLikely, true);
    }
    return marks;
}

}  // namespace reprise::cache
