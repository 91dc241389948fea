#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "engine/embedder.h"
#include "engine/vision/projector.h"
#include "generate/generation.h"
#include "generate/slots.h"
#include "prompt/chat_style.h"
#include "prompt/edit_deferrer.h"
#include "prompt/next_turn_predictor.h"
#include "prompt/prompt_maker.h"
#include "serving/model_runner.h"
#include "serving/prompt_log.h"

namespace reprise::serving {

// The replies in progress for one request: each prompt's choices. Destroying it cancels them.
class Replies {
public:
    Replies(std::shared_ptr<generate::Channel> channel, int size, std::optional<chat::Deferral> deferral)
        : channel_(std::move(channel)), size_(size), deferral_(deferral) {}
    Replies(Replies&&) = default;
    Replies& operator=(Replies&&) = delete;
    ~Replies() {
        if (channel_) channel_->cancel();
    }

    int size() const { return size_; }
    const std::optional<chat::Deferral>& deferral() const { return deferral_; }
    std::optional<generate::Event> next(std::chrono::milliseconds timeout) { return channel_->receive(timeout); }

private:
    std::shared_ptr<generate::Channel> channel_;
    int size_;
    std::optional<chat::Deferral> deferral_;
};

// A loaded model with its scheduler. Thread-safe.
class ServedModel {
public:
    explicit ServedModel(const Settings& settings);
    ~ServedModel();

    // These throw InvalidInput before anything is computed.
    Replies complete(const std::vector<cache::Prompt>& prompts, const generate::ReplySettings& settings);
    Replies chat(chat::Conversation conversation, const generate::ReplySettings& settings);
    // The text that chat() would use now, even if that is too long.
    std::string prompt_text(const chat::Conversation& conversation);
    // Ends every reply with an error.
    void stop();

    const Settings& settings() const { return settings_; }
    const std::string& name() const { return settings_.aliases.front(); }
    engine::ModelFacts facts() const { return model_.facts(); }
    const engine::Vocabulary& vocabulary() const { return vocabulary_; }
    const chat::Template& chat_template() const { return styles_.plain().chat_template; }
    // The same, unless the model's file has another for conversations with tools.
    const chat::Template& tool_template() const { return styles_.with_tools().chat_template; }
    const prompt::PromptMaker& prompts() const { return prompts_; }
    prompt::ChatPrompts& chat_prompts() { return chat_prompts_; }
    const generate::ReplySettings& defaults() const { return defaults_; }
    int context_size() const { return context_size_; }
    ValueStore* stored_responses() const { return runner_ ? runner_->cache_folder().responses() : nullptr; }
    const MemoryLayout* layout() const { return runner_ ? &runner_->layout() : nullptr; }
    bool drafts() const { return runner_ && runner_->drafts(); }
    scheduler::Stats totals() const { return runner_ ? runner_->totals() : scheduler::Stats(); }
    ModelRunner::CacheView view_cache(const Scope& scope) {
        return runner_ ? runner_->view_cache(scope) : ModelRunner::CacheView();
    }
    const explain::RequestLog& request_log() const { return request_log_; }
    generate::Slots& slots() { return slots_; }
    // These are null without their flags.
    engine::Projector* projector() const { return projector_.get(); }
    engine::Embedder* embedder() const { return embedder_.get(); }
    // Throws InvalidInput for a model that gives only embeddings.
    ModelRunner& runner();

private:
    std::optional<prompt::DeferredPrompt> defer_edits(const prompt::Turn& turn, bool is_submitted);
    generate::ReplyPlan plan_reply(const prompt::Turn& turn, std::optional<prompt::DeferredPrompt>& deferred,
                                   const generate::ReplySettings& settings) const;
    using LazyTurn = std::shared_future<std::shared_ptr<const prompt::Turn>>;
    LazyTurn without_recall(const std::shared_ptr<const prompt::Turn>& turn, bool drops_kept_tools) const;
    // Adds what follows the reply to its plan. Returns the turn without recall, which that will need.
    LazyTurn plan_ending(generate::ReplyPlan& plan, const std::shared_ptr<const prompt::Turn>& turn,
                         const std::optional<prompt::DeferredPrompt>& deferred,
                         const generate::ReplySettings& settings);
    Replies start(const std::vector<cache::Prompt>& prompts, const generate::ReplySettings& settings,
                  const generate::ReplyPlan& plan, explain::Subject subject = {});

    Settings settings_;
    PromptLog prompt_log_;
    engine::Weights weights_;  // The files' identity, taken before the load.
    engine::Model model_;
    engine::Vocabulary vocabulary_;
    prompt::ChatStyles styles_;
    generate::ReplySettings defaults_;
    std::unique_ptr<engine::Projector> projector_;
    std::unique_ptr<engine::Embedder> embedder_;
    explain::RequestLog request_log_;
    std::unique_ptr<ModelRunner> runner_;
    int context_size_;
    generate::Slots slots_;
    prompt::PromptMaker prompts_;
    prompt::ChatPrompts chat_prompts_;
    prompt::EditDeferrer deferrer_;
    prompt::NextTurnPredictor predictor_;
    // Its tasks use the members above, so it is destroyed first, after the engine thread has ended every reply.
    TaskQueue finisher_;
};

}  // namespace reprise::serving
