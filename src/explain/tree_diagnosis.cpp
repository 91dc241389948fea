#include "explain/tree_diagnosis.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::explain {
namespace {

// This many tokens tell whether a place lies in the system text.
constexpr int kProbe = 6;

// Whether most of the prompt up to `end` is in the tree, before the divergence or after it.
bool is_version_of_known(TokenSpan prompt, int end, const Divergence& divergence) {
    const TokenSpan fresh = prompt.first(end).subspan(std::min(divergence.token, end));
    return 2 * (divergence.token + count_repeated(fresh, divergence.rest)) >= end;
}

bool lies_in(std::string_view text, TokenSpan prompt, int position, const Rendering& rendering) {
    const auto has = [&](TokenSpan tokens) { return contains(text, trim(rendering.spell(tokens))); };
    const TokenSpan after = prompt.subspan(position);
    return has(after.first(std::min(kProbe, count(after)))) ||
           has(prompt.first(position).last(std::min(kProbe, position)));
}

Cause cause_in_opening(const Profile& profile, bool is_version, bool is_in_tools) {
    if (!is_version) return Cause::new_conversation;
    if (profile.origin.is_agent && !profile.has_replies()) return Cause::new_session;
    return is_in_tools ? Cause::tools_changed : Cause::system_text_changed;
}

}  // namespace

Divergence diagnose_from_tree(const cache::Prompt& prompt, int known, Tokens rest, const Profile& profile,
                              std::string_view system_text, const Rendering& rendering) {
    const int length = count(prompt.tokens);
    Divergence divergence{.token = std::min(known, length), .rest = std::move(rest)};
    const std::vector<int>& starts = prompt.structure.message_starts;
    const int begun = static_cast<int>(std::ranges::upper_bound(starts, known) - starts.begin());
    // Otherwise the template adds or joins messages. The last start is the reply's.
    if (count(starts) == count(profile.messages) + 1 && begun < count(starts))
        divergence.message = std::max(0, begun - 1);
    const Cause fresh = profile.has_tools && known > kSlack ? Cause::new_session : Cause::new_conversation;

    if (known >= length - 1) {
        divergence.cause = Cause::regenerated;
    } else if (known > 0 && count(divergence.rest) <= (known > kSlack ? kSlack : 0)) {
        divergence.cause = std::nullopt;
    } else if (profile.system > 0 && begun <= 1 && count(starts) > 1) {
        const bool is_in_tools = profile.has_tools && !lies_in(system_text, prompt.tokens, known, rendering);
        divergence.cause =
            cause_in_opening(profile, is_version_of_known(prompt.tokens, starts[1], divergence), is_in_tools);
    } else if (known <= kSlack || (!profile.messages.empty() && !profile.has_replies())) {
        divergence.cause = fresh;
    } else {
        // In a reply, tokens cannot tell an edit from reasoning that is left out.
        const bool is_in_reply = divergence.message && profile.messages[*divergence.message].role == "assistant";
        divergence.cause = is_in_reply ? Cause::unknown : Cause::history_edited;
    }
    return divergence;
}

}  // namespace reprise::explain
