#include "explain/diagnosis.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace reprise::explain {
namespace {

// Enough for a template's markup and the first words of the reasoning.
constexpr int kReasoningWindow = 48;

std::vector<Hash> sorted_turns(const Profile& profile) {
    std::vector<Hash> hashes;
    for (const Gist& gist : profile.messages | std::views::drop(profile.system)) hashes.push_back(gist.hash);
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
    const bool starts_afresh = leading <= now.profile.system && kinship.turns == 0;
    return {.cause = starts_afresh ? cause_of_fresh_start(now.profile) : Cause::history_edited, .message = leading};
}

Verdict compare(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering) {
    const Profile& is = now.profile;
    const Profile& was = earlier.profile;
    const bool same_system = is.system == was.system && kinship.leading >= is.system;
    // An agent's request for a title repeats the question under another system text and no tools: that is no kinship.
    const int chance_turns = is.tools == was.tools ? 0 : 1;
    const bool is_related = kinship.turns > chance_turns || kinship.resembles || kinship.leading > 0;
    // Most templates put the tools first.
    if (is.tools != was.tools && is.tool_set == was.tool_set) return {.cause = Cause::tools_reordered};
    if (!is_related) return {.cause = cause_of_fresh_start(is), .message = 0};
    if (is.tools != was.tools) return {.cause = Cause::tools_changed};
    if (!same_system) return {.cause = Cause::system_text_changed, .message = std::min(kinship.leading, now.asked - 1)};
    return compare_histories(now, earlier, kinship, rendering);
}

}  // namespace

Kinship Kinship::of(const Trace& now, const Trace& earlier) {
    const std::vector<Hash> mine = sorted_turns(now.profile);
    const std::vector<Hash> theirs = sorted_turns(earlier.profile);
    std::vector<Hash> common;
    std::ranges::set_intersection(mine, theirs, std::back_inserter(common));
    const std::vector<Gist>& messages = now.profile.messages;
    const auto first_unequal = std::ranges::mismatch(messages, earlier.profile.messages, {}, &Gist::hash, &Gist::hash);
    const int leading = static_cast<int>(first_unequal.in1 - messages.begin());
    // Unrelated conversations share a "go on" or an empty tool result.
    const int shorter = std::min(count(mine), earlier.asked - earlier.profile.system);
    const bool is_telling = leading > now.profile.system || 2 * count(common) >= shorter;
    return {.turns = is_telling ? count(common) : 0,
            .leading = leading,
            .resembles = now.profile.resembles(earlier.profile),
            .tokens = common_prefix(now.tokens, earlier.tokens)};
}

Cause cause_of_fresh_start(const Profile& now) {
    return now.has_replies() ? Cause::new_conversation : Cause::no_history_sent;
}

Divergence diagnose(const Trace& now, const Trace& earlier, const Kinship& kinship, const Rendering& rendering) {
    const Verdict verdict = compare(now, earlier, kinship, rendering);
    return {.cause = verdict.cause,
            .message = verdict.message,
            .token = kinship.tokens,
            .rest = Tokens(earlier.tokens.begin() + kinship.tokens, earlier.tokens.end()),
            .is_foreign = now.profile.author != earlier.profile.author,
            .keeps_messages = kinship.leading >= earlier.asked};
}

Divergence diagnose_from_tree(int length, int known, Tokens rest, const cache::PromptStructure& structure,
                              const Profile& profile) {
    Divergence divergence{.token = known, .rest = std::move(rest)};
    const std::vector<int>& starts = structure.message_starts;
    const int begun = static_cast<int>(std::ranges::upper_bound(starts, known) - starts.begin());
    // Otherwise the template adds or joins messages. The last start is the reply's.
    if (count(starts) == count(profile.messages) + 1 && begun < count(starts))
        divergence.message = std::max(0, begun - 1);

    if (known >= length - 1) {
        divergence.cause = Cause::regenerated;
    } else if (known <= kSlack && (known == 0 || !divergence.rest.empty())) {
        divergence.cause = Cause::new_conversation;
    } else if (count(divergence.rest) <= kSlack) {
        divergence.cause = std::nullopt;
    } else if (profile.system > 0 && begun <= profile.system) {
        divergence.cause = Cause::system_text_changed;
    } else {
        divergence.cause =
            profile.messages.empty() || profile.has_replies() ? Cause::history_edited : Cause::no_history_sent;
    }
    return divergence;
}

}  // namespace reprise::explain
