#include "explain/diagnosis.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::explain {
namespace {

// Enough for a template's markup and the first words of the reasoning.
constexpr int kReasoningWindow = 48;
// A pruned result is no longer than this, or than half of what it was. A summary is no shorter than the other.
constexpr std::size_t kPlaceholderBytes = 64;
constexpr std::size_t kSummaryBytes = 400;

std::vector<Hash> sorted_turns(const Profile& profile) {
    std::vector<Hash> hashes;
    for (const Gist& gist : profile.messages) {
        if (gist.turn != 0) hashes.push_back(gist.turn);
    }
    std::ranges::sort(hashes);
    return hashes;
}

// Finds the message whose reasoning stood at the divergence in the earlier prompt, and is now missing.
std::optional<int> lost_reasoning(const Trace& now, const Trace& earlier, const Kinship& kinship,
                                  const Rendering& rendering) {
    const auto around = [&](TokenSpan tokens) {
        // The reasoning and what replaces it may begin alike.
        tokens = tokens.subspan(std::max(0, kinship.tokens - 4));
        return rendering.spell(tokens.first(std::min(kReasoningWindow, count(tokens))));
    };
    const std::string was = around(earlier.tokens);
    const std::string is = around(now.tokens);
    std::optional<int> found;
    std::size_t nearest = std::string::npos;
    for (int index = 0; index < kinship.leading; ++index) {
        const std::string& reasoning = earlier.profile.messages[index].reasoning;
        const std::size_t at = reasoning.empty() || contains(is, reasoning) ? std::string::npos : was.find(reasoning);
        // Models begin many thoughts with the same words, and templates drop those of the latest turn.
        if (at == std::string::npos || at > nearest) continue;
        const auto between = std::span(earlier.profile.messages).first(index).subspan(found.value_or(0));
        if (!found || at < nearest || std::ranges::count(between, "user", &Gist::role) > 0) found = index;
        nearest = at;
    }
    return found;
}

struct Verdict {
    std::optional<Cause> cause;
    std::optional<int> message;
};

// For two requests with the same system text and tools.
Verdict compare_histories(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering) {
    const int leading = kinship.leading;
    const bool is_repeated = leading == now.asked;
    const bool keeps_messages = leading >= earlier.asked;
    const bool loses_tokens = count(earlier.tokens) - kinship.tokens > kSlack;
    if (const auto index = loses_tokens ? lost_reasoning(now, earlier, kinship, rendering) : std::nullopt) {
        const bool was_there = rendering.recalls || !now.profile.messages[*index].reasoning.empty();
        return {.cause = was_there ? Cause::reasoning_dropped : Cause::reasoning_not_returned, .message = index};
    }
    if (keeps_messages && !is_repeated && !loses_tokens) return {};
    if ((keeps_messages || is_repeated) && now.profile.variables != earlier.profile.variables)
        return {.cause = Cause::settings_changed};
    if (is_repeated) {
        const bool is_known = count(now.tokens) - kinship.tokens <= kSlack || !keeps_messages;
        return {.cause = is_known ? Cause::regenerated : Cause::rendered_differently};
    }
    if (leading == count(earlier.profile.messages)) return {.cause = Cause::rendered_differently};
    const Gist& is = now.profile.messages[leading];
    const Gist& was = earlier.profile.messages[leading];
    const bool is_pruned = is.role == "tool" && was.role == "tool" &&
                           is.bytes < std::max(was.bytes / 2, kPlaceholderBytes) && now.asked >= earlier.asked &&
                           leading + 1 < now.asked;
    return {.cause = is_pruned ? Cause::history_pruned : Cause::history_edited, .message = leading};
}

// Whether a summary has taken the place of the first turns, while the last ones have stayed.
bool is_compacted(const Trace& now, const Trace& earlier) {
    const int first = now.profile.first_turn();
    const std::vector<Gist>& before = earlier.profile.messages;
    return now.asked < earlier.asked &&
           std::ranges::count(before, now.profile.messages[first].turn, &Gist::turn) == 0 &&
           std::ranges::any_of(
               std::span(now.profile.messages).subspan(first).first(std::min(2, now.asked - first)),
               [](const Gist& it) { return it.bytes >= kSummaryBytes; });
}

// Whether the first message that differs is system text, or has changed only in its context, before any reply.
bool has_other_instructions(const Profile& is, const Profile& was, int leading) {
    if (leading >= std::min(count(is.messages), count(was.messages))) return false;
    if (std::ranges::count(std::span(is.messages).first(leading), "assistant", &Gist::role) > 0) return false;
    const Hash mine = is.messages[leading].turn;
    const Hash theirs = was.messages[leading].turn;
    return mine == theirs || (leading <= is.first_turn() && (mine == 0 || theirs == 0));
}

Verdict compare(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering) {
    const Profile& is = now.profile;
    const Profile& was = earlier.profile;
    if (is_compacted(now, earlier)) return {.cause = Cause::compaction, .message = is.first_turn()};
    // Most templates put the tools first.
    if (is.tools != was.tools)
        return {.cause = is.tool_set == was.tool_set ? Cause::tools_reordered : Cause::tools_changed};
    if (has_other_instructions(is, was, kinship.leading))
        return {.cause = Cause::system_text_changed, .message = kinship.leading};
    return compare_histories(now, earlier, kinship, rendering);
}

bool open_alike(const Profile& is, const Profile& was) {
    return is.messages[is.first_turn()].turn == was.messages[was.first_turn()].turn;
}

bool is_one_conversation(const Profile& is, const Profile& was, int common, int shorter) {
    if (common == 0) return false;
    const bool is_same_thread = is.origin.thread == was.origin.thread;
    if (!is.has_replies() && !is_same_thread) return false;
    // A request for a title repeats the question under another system text.
    if (common == 1 && !is.resembles(was)) return false;
    // Unrelated conversations share a "go on" or an empty tool result.
    return open_alike(is, was) || (is_same_thread && !is.origin.thread.empty()) || 2 * common >= shorter;
}

}  // namespace

Kinship Kinship::of(const Trace& now, const Trace& earlier) {
    const std::vector<Hash> mine = sorted_turns(now.profile);
    const std::vector<Hash> theirs = sorted_turns(earlier.profile);
    std::vector<Hash> common;
    std::ranges::set_intersection(mine, theirs, std::back_inserter(common));
    const std::vector<Gist>& messages = now.profile.messages;
    const auto first_unequal = std::ranges::mismatch(messages, earlier.profile.messages, {}, &Gist::hash, &Gist::hash);
    const int shorter = std::min(count(mine), count(theirs) - (count(earlier.profile.messages) - earlier.asked));
    const bool is_one = is_one_conversation(now.profile, earlier.profile, count(common), shorter);
    return {.opens_alike = is_one && open_alike(now.profile, earlier.profile),
            .turns = is_one ? count(common) : 0,
            .leading = static_cast<int>(first_unequal.in1 - messages.begin()),
            .resembles = now.profile.resembles(earlier.profile),
            .tokens = common_prefix(now.tokens, earlier.tokens)};
}

Divergence diagnose(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering) {
    const Verdict verdict = kinship.turns > 0 ? compare(now, earlier, kinship, rendering)
                                              : Verdict{.message = std::min(kinship.leading, now.asked - 1)};
    return {.cause = verdict.cause,
            .message = verdict.message,
            .token = kinship.tokens,
            .rest = Tokens(earlier.tokens.begin() + kinship.tokens, earlier.tokens.end()),
            .is_foreign = now.profile.author != earlier.profile.author,
            .keeps_messages = kinship.leading >= earlier.asked};
}

}  // namespace reprise::explain
