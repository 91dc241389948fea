#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/stopwatch.h"
#include "cache/prompt.h"
#include "types/dice.h"

namespace reprise::scheduler {

struct Progress {
    int total = 0;
    int reused = 0;
    int done = 0;
    double seconds = 0;
    double token_seconds = 0;  // The scheduler expects a token to take this long.
};

// A request waits at first, and again if it is swapped out.
enum class Status : std::uint8_t { waiting, restoring, running };

// Why tokens that the server had seen before were computed again.
enum class Waste : std::uint8_t { no_checkpoint, evicted, cache_off, restore_failed, slow_disk };

// The account of a finished request. Counts are of tokens.
struct Report {
    std::uint64_t id = 0;
    int prompt = 0;
    int known = 0;  // The longest prefix that the server had seen.
    int reused = 0;
    int computed = 0;  // More than prompt - reused only if the request lost its state on the way.
    int ahead = 0;     // These were prefilled for its scope while the server was idle, since the last request there.
    int generated = 0;
    int drafted = 0;
    int accepted = 0;  // This many of the drafted tokens were right.
    int drafts = 0;
    int calls = 0;        // The prefill took this many engine calls.
    int checkpoints = 0;  // The prefill took this many checkpoints.
    int swapped_out = 0;  // The request was swapped out this many times.
    Waste cause = Waste::no_checkpoint;
    double queue_seconds = 0;  // It waited this long for its first lease.
    double prompt_seconds = 0;
    double reply_seconds = 0;
    std::size_t cache_bytes = 0;
    bool cancelled = false;
    bool context_full = false;
    std::optional<std::string> error;

    // A prefill that was cut short has computed the known tokens first.
    int wasted() const {
        const int known_tokens = std::min(computed, std::min(known, prompt - 1) - reused);
        return std::max({0, known_tokens, computed - std::max(1, prompt - known)});
    }
};

// Receives a request's progress and logits. Every call comes from the engine thread, and must not block.
class Listener {
public:
    virtual ~Listener() = default;

    virtual bool cancelled() const = 0;
    // Before the prefill, this gets the tokens that the cache had after the divergence. A later call overrules it.
    virtual void on_divergence(TokenSpan /*rest*/) {}
    virtual void on_status(Status /*status*/) {}
    virtual void on_progress(const Progress& progress) = 0;
    // Returns the next token to feed, or nothing when the reply is complete.
    virtual std::optional<Token> on_logits(std::span<const float> logits, const Report& so_far) = 0;
    // Returns the text that the reply has to go on with, as far as that is known. It is only drafted.
    virtual std::string forced_text() { return ""; }
    // Returns the dice with which the next token will be sampled, if they are known.
    virtual std::optional<Dice> dice() const { return std::nullopt; }
    // This is the last call.
    virtual void on_end(const Report& report) = 0;
};

struct Request {
    cache::Prompt prompt;   // It is not empty, and shorter than the context.
    bool is_cached = true;  // Otherwise it takes nothing from the cache, and leaves nothing in it.
    int max_tokens = -1;    // This only hints at the reply's length, and is negative if that is unknown.
    std::shared_ptr<Listener> listener;
    double temperature = 0;  // This only hints at how often drafts will fail.
    Tokens phrases;          // The reply is likely to have these runs of tokens. kEndOfPhrase ends each.
    std::uint64_t id = 0;    // A later request has a higher one. If it is zero, the scheduler counts by itself.
    Stopwatch age;
};

}  // namespace reprise::scheduler
