#pragma once

#include <functional>
#include <memory>
#include <string>

#include "models/events.h"
#include "models/journal.h"
#include "models/slots.h"
#include "models/steering.h"
#include "models/stop_filter.h"

namespace reprise::models {

// A reply that its client has received to the end.
struct Outcome {
    chat::Message message;
    Tokens tokens;  // Without a stop string's.
    bool cut_off = false;
};

// How to read and steer what the model writes.
struct ReplyPlan {
    chat::ReplyParser parser;
    Tokens shown_controls;  // Other control tokens have no text.
    chat::Delta given;      // A beginning that the client wrote.
    Rules rules;
    // Called on the scheduler's thread, before the client learns of the end.
    std::function<void(Outcome)> on_outcome;
};

// One reply: turns logits into tokens for the scheduler, and into events for the client.
class Generation : public scheduler::Listener {
public:
    struct Address {
        std::shared_ptr<Channel> channel;
        int reply = 0;
        Slots* slots = nullptr;
        std::shared_ptr<Journal::Entry> entry;
    };

    Generation(const engine::Vocabulary& vocabulary, const ReplySettings& settings, ReplyPlan plan,
               const cache::Prompt& prompt, int context_size, Address address);

    bool cancelled() const override { return address_.channel->cancelled(); }
    void on_parting(TokenSpan rest) override { address_.entry->note_parting(rest); }
    void on_progress(const scheduler::Progress& progress) override;
    std::optional<Token> on_logits(std::span<const float> logits, const scheduler::Report& so_far) override;
    void on_end(const scheduler::Report& report) override;

private:
    std::string text_of(Token token) const;
    chat::Delta parse(std::string_view text, chat::Flow flow);
    Outcome outcome() const;

    engine::Vocabulary vocabulary_;
    ReplySettings settings_;
    ReplyPlan plan_;
    engine::Sampler sampler_;
    Steering steering_;
    StopFilter filter_;
    Address address_;
    Slots::Ticket ticket_;
    Tokens tokens_;
    int reasoning_tokens_ = 0;
    chat::Delta said_;
    Stop stop_ = Stop::limit;
};

}  // namespace reprise::models
