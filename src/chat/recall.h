#pragma once

#include <memory>
#include <vector>

#include "base/digest.h"
#include "base/value_store.h"
#include "chat/conversation.h"
#include "types/token.h"

namespace reprise::chat {

// The sampled tokens of a reply, and the size and hash of the prompt that they followed.
struct Spelling {
    std::size_t prompt_bytes = 0;
    Digest prompt;
    Tokens tokens;
};

// How much of a reply is restored. It is decided once, since a change would force a prefill of all that follows.
struct Extent {
    bool text = true;       // Its content, calls and tokens.
    bool reasoning = true;  // Also where the client has dropped it.
    bool trace = false;     // A reply that would have no reasoning gets kTraceOfReasoning.
};

// Equal for messages that differ only in reasoning, ids, outer blanks and the spelling of their arguments' JSON.
Digest gist_of(const Message& message);
// Equal for lists that differ only in the order of tools and of keys.
Digest gist_of_tools(const std::string& list, Digest seed = {});

// Remembers replies as they were generated, and restores them when a client sends them back altered (trimmed, without
// reasoning, with reordered JSON), so that the prompt still matches the KV cache. One per template. Thread-safe.
class Recall {
public:
    // Identifies the point in a conversation at which a reply is generated.
    struct Position {
        Digest history;
        // Two generations can give the same text. This is the key of the one that the conversation continued from.
        Digest previous;
        std::size_t previous_index = 0;
        // The messages before this index stay as the client sends them.
        std::size_t first_recalled = 0;
    };

    struct Memory {
        Message message;
        Spelling spelling;
        Position place;
        Extent extent;
        Digest key;
    };
    using Memories = std::vector<std::shared_ptr<const Memory>>;

    struct Restored {
        Position next;
        Memories replies;  // In order, those that now stand as they were generated.
        bool changed = false;
        bool added_reasoning = false;
    };

    // The budget is for RAM. The disk store may be null; it is not owned, and must outlive this.
    Recall(std::size_t budget, ValueStore* values)
        : replies_(budget, values), latest_(budget / 8, values), tools_(budget / 8, values) {}

    Restored restore(Conversation& conversation);
    // Equal lists of tools keep the order, of tools and of keys, in which they were first seen.
    void restore_tools(Conversation& conversation);
    // A request that goes on from the last one of its conversation, but has no tools, gets those of that one.
    void keep_tools(Conversation& conversation);
    // Makes a request the last one of its conversation. `next` is what restore() gave for it.
    void remember_tools(const Conversation& conversation, const Position& next);
    void remember(const Position& place, Message reply, Spelling spelling, Extent extent = {});
    // Stops restoring the replies before this position, in conversations that continue from it, to free context.
    void let_go(const Position& next);

private:
    struct MemoryCodec {
        using Value = Memory;
        static std::size_t bytes(const Memory& memory);
        static std::string encode(const Memory& memory);
        static std::optional<Memory> decode(const std::string& encoded);
    };

    std::shared_ptr<const Memory> latest(const Digest& history);

    PersistentLru<MemoryCodec> replies_;  // By their own keys.
    PersistentLru<TextCodec> latest_;     // For a history, the key of the last reply that ended it.
    // For a list of tools, its first order. For the opening of a conversation, its last request and that one's list.
    PersistentLru<TextCodec> tools_;
};

}  // namespace reprise::chat
