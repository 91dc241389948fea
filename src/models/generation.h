#pragma once

#include <memory>
#include <string>
#include <vector>

#include "models/events.h"
#include "models/stop_filter.h"

namespace reprise::models {

// How to generate, whatever the prompt.
struct ReplySettings {
    engine::SamplingSettings sampling;
    std::vector<std::string> stops;
    int most_tokens = -1;  // Negative: until the context is full.
    int choices = 1;       // Replies to each prompt.
    bool reuse = true;
    bool split_reasoning = true;
    std::optional<int> odds;    // How many rivals of each token to report.
    bool sampled_odds = false;  // Report probabilities after the samplers, not the model's log-probabilities.
};

// How to read what the model writes.
struct ReplyReading {
    chat::ReplyParser parser;
    Tokens shown_controls;  // Other control tokens have no text.
    chat::Delta given;      // A beginning that the client wrote.
};

// One reply: turns logits into tokens for the scheduler, and into events for the client.
class Generation : public scheduler::Listener {
public:
    struct Address {
        std::shared_ptr<Channel> channel;
        int reply = 0;
    };

    Generation(const engine::Vocabulary& vocabulary, const ReplySettings& settings, ReplyReading reading,
               TokenSpan prompt, int context_size, Address address);

    bool cancelled() const override { return address_.channel->cancelled(); }
    void on_progress(const scheduler::Progress& progress) override;
    std::optional<Token> on_logits(std::span<const float> logits, const scheduler::Report& so_far) override;
    void on_end(const scheduler::Report& report) override;

private:
    std::string text_of(Token token) const;
    chat::Delta parse(std::string_view text);

    engine::Vocabulary vocabulary_;
    ReplySettings settings_;
    ReplyReading reading_;
    engine::Sampler sampler_;
    StopFilter filter_;
    Address address_;
    int generated_ = 0;
    Stop stop_ = Stop::limit;
};

}  // namespace reprise::models
