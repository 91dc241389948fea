#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/task_queue.h"
#include "explain/progress_log.h"
#include "explain/request_log.h"
#include "generate/constrained_decoder.h"
#include "generate/events.h"
#include "generate/slots.h"
#include "generate/stop_filter.h"
#include "prompt/chat_prompts.h"
#include "scheduler/engine_thread.h"

namespace reprise::generate {

// How to parse and constrain the model's output.
struct ReplyPlan {
    chat::ReplyParser parser;
    Tokens shown_controls;  // Other control tokens have no text.
    chat::Delta given;      // A prefix of the reply that the client wrote.
    Rules rules;
    Tokens phrases;  // As in scheduler::Request.
    // Called on the finisher if the reply fills the context. Unless it returns null, decode resumes from that prompt.
    std::function<const cache::Prompt*()> shorter_prompt;
    // Called on the finisher, before the End event is sent.
    std::function<void(prompt::FinishedReply)> on_outcome;
};

// One reply. On the engine thread it samples tokens and posts events. on_end() hands it over to the finisher thread,
// which logs, explains and remembers it, and only then sends the End event.
// NOLINTNEXTLINE(misc-multiple-inheritance): the second base only lets a reply hand itself to another thread.
class Generation : public scheduler::Listener, public std::enable_shared_from_this<Generation> {
public:
    struct Address {
        std::shared_ptr<Channel> channel;
        int reply = 0;
        Slots* slots = nullptr;
        TaskQueue* finisher = nullptr;
        explain::ProgressLog* progress_log = nullptr;  // Only the finisher uses it.
        std::string model;                             // As in ProgressLog::Facts.
        std::shared_ptr<explain::RequestLog::Entry> entry;
        // These submit and log the second request of a reply that resumes from a shorter prompt.
        scheduler::EngineThread* engine_thread = nullptr;
        std::function<std::shared_ptr<explain::RequestLog::Entry>(const cache::Prompt&)> enter_rest;
    };

    Generation(const engine::Vocabulary& vocabulary, const ReplySettings& settings, ReplyPlan plan,
               const cache::Prompt& prompt, int context_size, Address address);

    // The number with which its request has to be submitted.
    std::uint64_t id() const { return watch_->id(); }

    bool cancelled() const override { return address_.channel->cancelled(); }
    void on_divergence(TokenSpan rest) override { current_entry().note_divergence(rest); }
    void on_status(scheduler::Status status) override { watch_->note_status(status); }
    void on_progress(const scheduler::Progress& progress) override;
    std::optional<Token> on_logits(std::span<const float> logits, const scheduler::Report& so_far) override;
    std::string forced_text() override { return decoder_.forced_text(); }
    std::optional<Dice> dice() const override { return sampler_.dice(); }
    void on_end(const scheduler::Report& report) override;

private:
    // The part of a reply that was generated before it changed to a shorter prompt.
    struct FirstPart {
        scheduler::Report report;
        int shorter_prompt = 0;  // Its length.
    };

    explain::RequestLog::Entry& current_entry() const { return rest_entry_ ? *rest_entry_ : *address_.entry; }
    void start_watch();
    void finish(const scheduler::Report& report);
    End conclude(const scheduler::Report& report);
    void release_slot(const scheduler::Report& report);
    bool resume_from_shorter_prompt(const scheduler::Report& report);
    scheduler::Report with_first_part(scheduler::Report report) const;
    std::string text_of(Token token) const;
    void apply_stops(chat::Delta& delta, chat::Flow flow);
    chat::Delta parse(std::string_view text, chat::Flow flow);
    prompt::FinishedReply outcome() const;

    engine::Vocabulary vocabulary_;
    ReplySettings settings_;
    ReplyPlan plan_;
    engine::Sampler sampler_;
    ConstrainedDecoder decoder_;
    StopFilter characters_{{}};  // It has no stop strings, and only holds back half characters.
    StopFilter stops_;
    Address address_;
    Slots::Ticket ticket_;
    bool holds_slot_ = true;
    Tokens tokens_;
    int reasoning_tokens_ = 0;
    chat::Delta said_;
    Stop stop_ = Stop::limit;
    std::shared_ptr<explain::Watch> watch_;
    bool has_looped_ = false;
    std::optional<FirstPart> first_part_;
    std::shared_ptr<explain::RequestLog::Entry> rest_entry_;
};

}  // namespace reprise::generate
