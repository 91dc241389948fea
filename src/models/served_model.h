#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/embedder.h"
#include "engine/projector.h"
#include "models/chat_style.h"
#include "models/foresight.h"
#include "models/request_log.h"
#include "models/runner.h"
#include "models/slots.h"
#include "prompt/prompt_maker.h"

namespace reprise::models {

// The replies to one request while they are generated: for each prompt, its choices. Dropping it cancels them.
class Replies {
public:
    Replies(std::shared_ptr<Channel> channel, int size) : channel_(std::move(channel)), size_(size) {}
    Replies(Replies&&) = default;
    Replies& operator=(Replies&&) = delete;
    ~Replies() {
        if (channel_) channel_->cancel();
    }

    int size() const { return size_; }
    std::optional<Event> next(std::chrono::milliseconds patience) { return channel_->receive(patience); }

private:
    std::shared_ptr<Channel> channel_;
    int size_;
};

// A loaded model with its scheduler. Threads may share it.
class ServedModel {
public:
    explicit ServedModel(const Settings& settings);
    ~ServedModel();

    // These throw InvalidInput before anything is computed.
    Replies complete(const std::vector<cache::Prompt>& prompts, const ReplySettings& settings);
    Replies chat(chat::Conversation conversation, const ReplySettings& settings);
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
    ChatPrompts& chat_prompts() { return chat_prompts_; }
    const ReplySettings& defaults() const { return defaults_; }
    int context_size() const { return context_size_; }
    Shelf* response_shelf() const { return runner_ ? runner_->disk_cache().responses() : nullptr; }
    bool drafts() const { return runner_ && runner_->drafts(); }
    scheduler::Totals totals() const { return runner_ ? runner_->totals() : scheduler::Totals(); }
    Runner::CacheView view_cache(const Scope& scope) {
        return runner_ ? runner_->view_cache(scope) : Runner::CacheView();
    }
    const Journal& journal() const { return journal_; }
    Slots& slots() { return slots_; }
    // These are null without their flags.
    engine::Projector* projector() const { return projector_.get(); }
    engine::Embedder* embedder() const { return embedder_.get(); }
    // Throws InvalidInput for a model that gives only embeddings.
    Runner& runner();

private:
    ReplyPlan plan_reply(const Turn& turn, const ReplySettings& settings) const;
    Replies start(const std::vector<cache::Prompt>& prompts, const ReplySettings& settings, const ReplyPlan& plan,
                  std::shared_ptr<const chat::Conversation> conversation = nullptr);

    Settings settings_;
    PromptLog prompt_log_;
    engine::Weights weights_;  // As they were before the load.
    engine::Model model_;
    engine::Vocabulary vocabulary_;
    ChatStyles styles_;
    ReplySettings defaults_;
    std::unique_ptr<engine::Projector> projector_;
    std::unique_ptr<engine::Embedder> embedder_;
    Journal journal_;
    std::unique_ptr<Runner> runner_;
    int context_size_;
    Slots slots_;
    prompt::PromptMaker prompts_;
    ChatPrompts chat_prompts_;
    Foresight foresight_;
};

}  // namespace reprise::models
