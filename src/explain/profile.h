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
    Hash turn = 0;  // The same without the context that a client adds. Zero for system text, and for mere context.
    std::string role;
    std::string reasoning;  // Its first words.
    std::size_t bytes = 0;  // Of its content.
    std::optional<int> source;

    static Gist of(const chat::Message& message);
};

struct Profile {
    std::vector<Gist> messages;
    int system = 0;                  // The number of leading system messages.
    std::vector<Hash> system_words;  // A sorted sample of their phrases.
    std::string short_system;        // Their text, if it has too few phrases for a sample.
    Hash tools = 0;
    Hash tool_set = 0;  // The same in any order of tools and keys.
    bool has_tools = false;
    Hash variables = 0;
    Hash author = 0;  // The client and session, as far as the request names them.
    chat::Origin origin;
    bool asks_for_summary = false;
    std::string question;  // The beginning of the user's first words.

    static Profile of(const chat::Conversation& conversation);

    bool has_replies() const;
    // The index of the first message that is a turn, or else the number of messages.
    int first_turn() const;
    // Whether the two system texts are equal, or versions of one.
    bool resembles(const Profile& other) const;
};

// The hashes, as in Gist::turn, of the questions that a reply's calls could hand to a sub-agent.
std::vector<Hash> tasks_in(const chat::Message& reply);

}  // namespace reprise::explain
