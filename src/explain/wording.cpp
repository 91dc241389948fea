#include "explain/explanation.h"

namespace reprise::explain {
namespace {

// The causes that say what a request is. None of them is anybody's mistake.
Wording wording_for_kind(Cause cause) {
    using enum Cause;
    switch (cause) {
        case compaction:
            return {.name = "compaction", .summary = "The client is replacing its history with a summary."};
        case sub_agent:
            return {
                .name = "sub_agent", .summary = "A sub-agent began a conversation of its own.", .is_deferrable = true};
        case side_request:
            return {.name = "side_request",
                    .summary = "The client asked something beside its conversation, such as a title."};
        case new_session:
            return {.name = "new_session", .summary = "A known agent began a new session.", .is_deferrable = true};
        case regenerated: return {.name = "regenerated", .summary = "An earlier request came again."};
        case new_conversation: return {.name = "new_conversation", .summary = "This conversation is new to the cache."};
        default:
            return {.name = "unknown", .summary = "The prompt differs from an earlier one, for an unknown reason."};
    }
}

Wording wording_for(Cause cause) {
    using enum Cause;
    switch (cause) {
        case system_text_changed:
            return {.name = "system_text_changed",
                    .summary = "The system text changed.",
                    .for_authors = "Move what varies, such as the time, from the system text into the last message.",
                    .is_deferrable = true};
        case tools_reordered:
            return {.name = "tools_reordered",
                    .summary = "The same tools came in another order.",
                    .advice = "Start without --no-recall, and their first order is kept."};
        case tools_changed:
            return {.name = "tools_changed",
                    .summary = "The list of tools changed.",
                    .advice = "Connect tool servers before a conversation begins.",
                    .is_deferrable = true};
        case reasoning_dropped:
            return {.name = "reasoning_dropped",
                    .summary = "Earlier reasoning was left out, by the template or for lack of context.",
                    .advice =
                        "Use a template that keeps reasoning, or a larger -c. Work ahead hides the cost if you pause.",
                    .is_deferrable = true};
        case reasoning_not_returned:
            return {.name = "reasoning_dropped",
                    .summary = "The client did not send earlier reasoning back.",
                    .advice = "Start without --no-recall, and the reasoning is put back."};
        case history_pruned:
            return {.name = "history_pruned",
                    .summary = "The client shortened old tool results.",
                    .for_authors = "Prune seldom, and much at a time.",
                    .is_deferrable = true};
        case history_edited: return {.name = "history_edited", .summary = "Earlier text was changed or removed."};
        case no_history_sent:
            return {.name = "no_history_sent",
                    .summary = "A new conversation repeats an earlier one's text, but after text of its own.",
                    .for_authors = "Put the text that requests share first."};
        case settings_changed:
            return {
                .name = "settings_changed",
                .summary = "The template's settings changed.",
                .advice = "Keep the reasoning effort and chat_template_kwargs the same all through a conversation."};
        case rendered_differently:
            return {
                .name = "rendered_differently",
                .summary = "The same messages gave another prompt.",
                .advice = "Look in the template for a date, or for replies that are rewritten once they are history."};
        case stored_otherwise:
            return {.name = "stored_otherwise",
                    .summary = "The state on disk was stored with other settings, and cannot be used."};
        default: return wording_for_kind(cause);
    }
}

Wording wording_for(scheduler::Waste waste) {
    using enum scheduler::Waste;
    switch (waste) {
        case evicted:
            return {"evicted", "The state had been evicted.", "A larger --cache-ram or --cache-disk would keep it.",
                    "state was evicted; a larger --cache-ram or --cache-disk would keep it"};
        case restore_failed:
            return {"restore_failed", "Saved state could not be loaded.",
                    "Look for the warning in the log, and check the disk.", "saved state could not be loaded"};
        case slow_disk:
            return {"slow_disk", "Computing was faster than reading the disk.",
                    "Give more --cache-ram, or put --cache-dir on a faster disk.",
                    "computing it is faster than reading it from disk"};
        case cache_off:
            return {"cache_off", "Reuse was turned off.", "Do not set cache_prompt to false.",
                    "the request set cache_prompt to false"};
        case no_checkpoint: break;
    }
    return {"no_checkpoint", "No checkpoint lay near the end of the known text.",
            "If this recurs, give more --cache-ram."};
}

}  // namespace

Wording wording_of(AnyCause cause) {
    return std::visit([](auto which) { return wording_for(which); }, cause);
}

}  // namespace reprise::explain
