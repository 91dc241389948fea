#pragma once

#include <functional>

#include "base/task_queue.h"
#include "cache/predicted_prompt.h"
#include "prompt/chat_prompts.h"
#include "prompt/guess_record.h"

namespace reprise::prompt {

// After each reply, predicts the prompts worth an idle prefill: the history as the template will rewrite it, the
// history without recall once the context fills, and the exact prompt where edits were deferred. It has its own thread,
// since each prediction renders a prompt.
class NextTurnPredictor {
public:
    using Deliver = std::function<void(cache::PredictedPrompt)>;

    NextTurnPredictor(ChatPrompts& chat, const PromptMaker& maker, const engine::Vocabulary& vocabulary,
                      Deliver deliver);
    ~NextTurnPredictor() { stop(); }

    // A turn that has been answered.
    struct Task {
        std::shared_ptr<const Turn> turn;
        FinishedReply outcome;
        int max_reply_tokens = -1;
        std::function<void()> on_exact_cached;  // It is there if edits were deferred, and must not block.
    };

    // Queues a prediction without blocking. If too many are waiting, the oldest is dropped.
    void consider(Task task);
    // Nothing is delivered after this.
    void stop();

private:
    void predict(const Task& task);
    std::optional<cache::PredictedPrompt> predict_rewrite(const Task& task);
    std::optional<cache::PredictedPrompt> predict_exact(const Task& task) const;
    std::optional<cache::PredictedPrompt> predict_letting_go(const Task& task) const;
    std::optional<cache::Prompt> known_part(Turn expected) const;
    std::optional<cache::PredictedPrompt> prediction_of(const Turn& last, Turn expected) const;

    ChatPrompts& chat_;
    const PromptMaker& maker_;
    engine::Vocabulary vocabulary_;
    Deliver deliver_;
    std::string unknown_;  // A placeholder for the messages that the client has yet to send.
    GuessRecord guesses_;
    Mutex mutex_;
    bool stopped_ GUARDED_BY(mutex_) = false;
    TaskQueue queue_;
};

}  // namespace reprise::prompt
