#include "explain/explanation.h"

namespace reprise::explain {
namespace {

Wording wording_for(Cause cause) {
    using enum Cause;
    switch (cause) {
        case system_text_changed:
            return {"system_text_changed", "The system text changed.",
                    "Move what varies, such as the time, from the system text into the last message."};
        case tools_reordered:
            return {"tools_reordered", "The same tools came in another order.",
                    "Have the client sort its tools, or start without --no-recall, and their first order is kept."};
        case tools_changed:
            return {"tools_changed", "The list of tools changed.",
                    "Send the same tools all through a conversation, and connect tool servers before it begins."};
        case reasoning_dropped:
            return {"reasoning_dropped", "Earlier reasoning was left out, by the template or for lack of context.",
                    "Use a template that keeps reasoning, or a larger -c. Work ahead hides the cost if you pause."};
        case reasoning_not_returned:
            return {"reasoning_dropped", "The client did not send earlier reasoning back.",
                    "Start without --no-recall, and the reasoning is put back."};
        case history_edited:
            return {"history_edited", "Earlier text was changed or removed.",
                    "All that follows a change is read again. If the client prunes history, have it prune seldom."};
        case regenerated: return {"regenerated", "An earlier request came again.", "Nothing needs to change."};
        case no_history_sent:
            return {
                "no_history_sent", "The request has no earlier turns.",
                "If it was meant to go on, send the history too. Otherwise put the text that requests share first."};
        case settings_changed:
            return {"settings_changed", "The template's settings changed.",
                    "Keep the reasoning effort and chat_template_kwargs the same all through a conversation."};
        case rendered_differently:
            return {"rendered_differently", "The same messages gave another prompt.",
                    "Look in the template for a date, or for replies that are rewritten once they are history."};
        case new_conversation: break;
    }
    return {"new_conversation", "This conversation is new to the cache.", "Nothing needs to change."};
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
