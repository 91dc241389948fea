// The events of one HTTP request's replies, independent of the API.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <optional>
#include <variant>

#include "base/mutex.h"
#include "chat/delta.h"
#include "engine/sampling/sampler.h"
#include "scheduler/request.h"

namespace reprise::generate {

// A generated token. Its text may be held back for a later step.
struct SampledToken {
    Token token = 0;
    chat::Delta text;
    std::optional<engine::Logprobs> logprobs;
    scheduler::Report so_far;
};

enum class Stop : std::uint8_t { end_token, word, limit };

struct End {
    chat::Delta text;
    Stop stop = Stop::limit;
    std::string word;
    bool called = false;  // Whether the reply has tool calls.
    int reasoning_tokens = 0;
    scheduler::Report report;
    int slot = 0;
};

struct Event {
    int reply = 0;
    std::variant<scheduler::Progress, SampledToken, End> what;
};

// Carries events from the engine thread and the finisher to the HTTP thread, and a cancellation back.
class Channel {
public:
    void send(Event event) {
        const Lock lock(mutex_);
        events_.push_back(std::move(event));
        arrived_.notify_one();
    }

    std::optional<Event> receive(std::chrono::milliseconds timeout) {
        const Lock lock(mutex_);
        if (!arrived_.wait_for(mutex_, timeout, [this]() REQUIRES(mutex_) { return !events_.empty(); }))
            return std::nullopt;
        Event event = std::move(events_.front());
        events_.pop_front();
        return event;
    }

    void cancel() { cancelled_ = true; }
    bool cancelled() const { return cancelled_; }

private:
    Mutex mutex_;
    Condition arrived_;
    std::deque<Event> events_ GUARDED_BY(mutex_);
    std::atomic<bool> cancelled_ = false;
};

}  // namespace reprise::generate
