#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "chat/json.h"
#include "generate/generation.h"
#include "serving/loaded_model.h"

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

// A loaded model under one name, with that name's defaults for requests. It may be destroyed while replies are still
// being finished, so their tasks refer only to the loaded model. Thread-safe.
class ServedModel {
public:
    // `loaded` is not owned, and must outlive it. Throws InvalidInput if a default does not suit the model.
    ServedModel(LoadedModel& loaded, const Settings& own);

    // These throw InvalidInput before anything is computed.
    Replies complete(const std::vector<cache::Prompt>& prompts, const generate::ReplySettings& settings,
                     const explain::Caller& caller);
    Replies chat(chat::Conversation conversation, const generate::ReplySettings& settings,
                 const explain::Caller& caller);
    // The text that chat() would use now, even if that is too long.
    std::string prompt_text(const chat::Conversation& conversation);
    // A conversation's variables for the template: those of the request, on top of this name's defaults.
    std::string template_variables(const Json& requested) const;

    const Settings& settings() const { return settings_; }
    const std::string& name() const { return settings_.aliases.front(); }
    engine::ModelFacts facts() const { return loaded_.model.facts(); }
    const engine::Vocabulary& vocabulary() const { return loaded_.vocabulary; }
    const chat::Template& chat_template() const { return loaded_.styles.plain().chat_template; }
    // The same, unless the model's file has another for conversations with tools.
    const chat::Template& tool_template() const { return loaded_.styles.with_tools().chat_template; }
    const prompt::PromptMaker& prompts() const { return loaded_.prompts; }
    prompt::ChatPrompts& chat_prompts() { return loaded_.chat_prompts; }
    const generate::ReplySettings& defaults() const { return defaults_; }
    int context_size() const { return loaded_.context_size; }
    ValueStore* stored_responses() const {
        return loaded_.runner ? loaded_.runner->cache_folder().responses() : nullptr;
    }
    const MemoryLayout* layout() const { return loaded_.runner ? &loaded_.runner->layout() : nullptr; }
    bool drafts() const { return loaded_.runner && loaded_.runner->drafts(); }
    scheduler::Stats totals() const { return loaded_.runner ? loaded_.runner->totals() : scheduler::Stats(); }
    ModelRunner::CacheView view_cache(const Scope& scope) const {
        return loaded_.runner ? loaded_.runner->view_cache(scope) : ModelRunner::CacheView();
    }
    const explain::RecordStore& records() const { return loaded_.request_log.records(); }
    generate::Slots& slots() { return loaded_.slots; }
    // These are null without their flags.
    engine::Projector* projector() const { return loaded_.projector.get(); }
    engine::Embedder* embedder() const { return loaded_.embedder.get(); }
    // Throws InvalidInput for a model that gives only embeddings.
    ModelRunner& runner() const;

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
                  const generate::ReplyPlan& plan, explain::Subject subject);

    LoadedModel& loaded_;
    Settings settings_;
    generate::ReplySettings defaults_;
};

}  // namespace reprise::serving
