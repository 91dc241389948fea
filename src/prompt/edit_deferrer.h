// --defer-edits: answers a request from a cached prompt that differs from its own by a few edits, and tells the model
// of those at the end. docs/deferred-edits.md has the rules.
#pragma once

#include <atomic>
#include <functional>

#include "base/lru.h"
#include "chat/edits.h"
#include "prompt/chat_prompts.h"
#include "prompt/openings.h"

namespace reprise::prompt {

// What a turn is answered from instead of its exact prompt.
struct DeferredPrompt {
    RenderedPrompt rendered;
    cache::Prompt prompt;
    chat::Deferral deferral;
    std::optional<chat::Conversation> opened;  // The messages that it shows, if it is made from an opening.
    int credit = 0;                            // It makes this many tokens reusable for later conversations.
    // Set this once the exact prompt is cached. Later requests then build on that.
    std::shared_ptr<std::atomic<bool>> is_replaced = std::make_shared<std::atomic<bool>>();
};

// Equal for the requests of one conversation, whatever its client edits, and different for those of another.
Digest key_of_conversation(const chat::Conversation& conversation);

// Thread-safe.
class EditDeferrer {
public:
    // Gives the position from which each prompt could be resumed now.
    using LookUp = std::function<std::vector<int>(const std::vector<Path>&)>;

    // The store may be null. Nothing here is owned, and all must outlive this.
    EditDeferrer(ChatPrompts& chat, const ChatPrompts::Parts& parts, ValueStore* values);

    // Nothing if the exact prompt is nearly as quick, as it is once it has been prefilled while idle.
    std::optional<DeferredPrompt> choose(const Turn& turn, const LookUp& look_up);
    // Lets later requests build on the prompt that a turn has used.
    void remember(const Turn& turn, std::optional<DeferredPrompt> used);

private:
    // An earlier request of a conversation.
    struct Base {
        chat::Conversation conversation;  // After recall. Its prompt has told the model all of this.
        RenderedPrompt exact;
        std::size_t seam = 0;  // The text of its last message ends here in the exact prompt.
        std::optional<DeferredPrompt> deferred;
    };
    using Bases = std::vector<std::shared_ptr<const Base>>;  // The latest come first.
    using Candidates = std::vector<DeferredPrompt>;

    std::optional<DeferredPrompt> go_on_from(const Base& base, const chat::Edits& edits, const Turn& turn) const;
    Candidates candidates_for(const Turn& turn);
    Candidates from_openings(const Turn& turn);
    std::optional<DeferredPrompt> open_with(chat::Conversation opened, const chat::Edits& edits, const Turn& turn);
    std::optional<DeferredPrompt> tokenized(DeferredPrompt candidate, const Turn& turn) const;

    ChatPrompts& chat_;
    ChatPrompts::Parts parts_;
    Lru<Bases> conversations_;
    Openings openings_;
};

}  // namespace reprise::prompt
