// Learns which of the guesses at a next prompt each client uses, so that no idle prefill is spent on the others.
#pragma once

#include <array>
#include <cstdint>
#include <deque>

#include "base/lru.h"
#include "cache/predicted_prompt.h"
#include "prompt/chat_prompts.h"

namespace reprise::prompt {

// What a guess expects to come next.
enum class Guess : std::uint8_t { question_after_answer, question_after_cut_off, question_after_call };

// A client is a program of one owner with one list of tools. Only one thread may use the record.
class GuessRecord {
public:
    // Call this for each request. A guess counts as used if the request is the very one that it has expected.
    void note_request(const Turn& turn);
    // Returns whether the guess is worth a prefill. It is recorded either way, so a client can win its guesses back.
    bool add(const Turn& turn, Guess kind, const cache::PredictedPrompt& predicted);

private:
    struct OpenGuess {
        Guess kind = Guess::question_after_answer;
        int replies = 0;  // The expected request has at most this many.
        int length = 0;
        std::size_t hash = 0;  // It is of the first `length` tokens.
    };

    struct Habits {
        std::array<int, 3> unused{};  // By Guess, those since the last one that was used.
        std::deque<OpenGuess> open;
        bool asks_again = false;  // One of its conversations has had a second question.
    };

    Habits habits_of(const Turn& turn);
    void keep(const Turn& turn, Habits habits);

    Lru<Habits> clients_{std::size_t{1} << 20U};
};

}  // namespace reprise::prompt
