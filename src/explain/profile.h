// A fingerprint of a chat request, kept to tell how a later one differs from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "chat/conversation.h"

namespace reprise::explain {

using Hash = std::size_t;

struct Gist {
    Hash hash = 0;  // Of all but the reasoning.
    std::string role;
    std::string reasoning;  // Its first words.

    static Gist of(const chat::Message& message);
};

struct Profile {
    std::vector<Gist> messages;
    int system = 0;                  // The number of leading system messages.
    std::vector<Hash> system_words;  // A sorted sample of their phrases.
    Hash tools = 0;
    Hash tool_set = 0;  // The same in any order of tools and keys.
    Hash variables = 0;
    Hash author = 0;  // The client and session, as far as the request names them.

    static Profile of(const chat::Conversation& conversation);

    bool has_replies() const;
    // Whether the two system texts are versions of one.
    bool resembles(const Profile& other) const;
};

}  // namespace reprise::explain
