#include "prompt/guess_record.h"

#include <algorithm>

namespace reprise::prompt {
namespace {

// Guessing stops after one unused guess, or after this many for a client that is known to ask again. Several of its
// conversations may each have a guess open. Few clients ask together with a call's result, and those always do.
constexpr int kPatience = 4;
constexpr std::size_t kMaxOpenGuesses = 16;

Digest key_of_client(const Turn& turn) {
    const chat::Conversation& conversation = turn.conversation;
    return digest_of({conversation.scope, conversation.client, conversation.origin.program, conversation.tools});
}

std::size_t hash_of_first(TokenSpan tokens, int length) {
    return std::hash<std::string_view>()(bytes_of(tokens.first(length)));
}

}  // namespace

GuessRecord::Habits GuessRecord::habits_of(const Turn& turn) {
    const auto known = clients_.find(key_of_client(turn));
    return known ? *known : Habits();
}

void GuessRecord::keep(const Turn& turn, Habits habits) {
    clients_.put(key_of_client(turn), std::make_shared<const Habits>(std::move(habits)),
                 sizeof(Habits) + (kMaxOpenGuesses * sizeof(OpenGuess)));
}

void GuessRecord::note_request(const Turn& turn) {
    Habits habits = habits_of(turn);
    const auto is_used = [&, replies = chat::count_replies(turn.conversation.messages)](const OpenGuess& guess) {
        return replies <= guess.replies && guess.length < count(turn.prompt.tokens) &&
               hash_of_first(turn.prompt.tokens, guess.length) == guess.hash;
    };
    const auto used = std::ranges::find_if(habits.open, is_used);
    if (used != habits.open.end()) {
        habits.unused.at(static_cast<std::size_t>(used->kind)) = 0;
        habits.open.erase(used);
    }
    const std::vector<chat::Message>& messages = turn.conversation.messages;
    const auto first_reply = std::ranges::find(messages, "assistant", &chat::Message::role);
    habits.asks_again =
        habits.asks_again || std::ranges::count(first_reply, messages.end(), "user", &chat::Message::role) > 0;
    keep(turn, std::move(habits));
}

bool GuessRecord::add(const Turn& turn, Guess kind, const cache::PredictedPrompt& predicted) {
    const cache::Prompt& prompt = predicted.prompt;
    // If the history before the reply is rewritten too, that part is of use however the reply comes back.
    const int before_reply = prompt.structure.next_turn.value_or(0);
    const bool rewrites_history = kind != Guess::question_after_call && before_reply > predicted.fork;
    const int length = rewrites_history ? before_reply : count(prompt.tokens) - 1;

    Habits habits = habits_of(turn);
    habits.open.push_front(
        {kind, chat::count_replies(turn.conversation.messages) + 1, length, hash_of_first(prompt.tokens, length)});
    habits.open.resize(std::min(habits.open.size(), kMaxOpenGuesses));
    const auto index = static_cast<std::size_t>(kind);
    const bool is_patient = habits.asks_again && kind != Guess::question_after_call;
    const bool pays = habits.unused.at(index) < (is_patient ? kPatience : 1);
    habits.unused.at(index) += pays ? 1 : 0;
    keep(turn, std::move(habits));
    return pays;
}

}  // namespace reprise::prompt
