// Predicts where later requests will diverge from a prompt, and so where a checkpoint would be of use.
#pragma once

#include <optional>
#include <vector>

namespace reprise::cache {

// What is known of a prompt's structure, in token positions.
struct PromptStructure {
    std::vector<int> message_starts;  // They are in order, each just after the token that opens a message.
    std::optional<int> next_turn;     // Where the template will make the next turn's prompt differ from this one.
    std::vector<int> image_ends;      // After the last tile of each run of images.

    // Whether the prompt is more than a system text, a question and the start of the reply.
    bool has_history() const { return message_starts.size() > 3; }
};

struct CheckpointHint {
    int position = 0;
    double reuse_probability = 0;  // The probability that a later request resumes here.
    bool lasting = false;          // That probability remains when the conversation moves on.
};

// They are in order of position, with at most one for each.
using CheckpointHints = std::vector<CheckpointHint>;

inline constexpr double kCertain = 1;
inline constexpr double kLikely = 0.5;
inline constexpr double kPossible = 0.1;
// Any checkpoint on a path in use may be the last one before an edit.
inline constexpr double kLeastLikely = 0.02;
// One first divergence inside a message is expected for this many new tokens.
inline constexpr double kTokensPerDivergence = 32768;
// A last message start this near the end opens the generation prompt.
inline constexpr int kLongestGenerationPrompt = 16;

void add_hint(CheckpointHints& hints, const CheckpointHint& hint);

// Returns the hints for a prompt of `length` tokens, whose first `known` the cache has seen and which resumes at
// `resume`.
CheckpointHints checkpoint_hints(const PromptStructure& structure, int length, int known, int resume);

}  // namespace reprise::cache
