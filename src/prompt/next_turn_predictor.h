#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "cache/predicted_prompt.h"
#include "prompt/chat_prompts.h"

namespace reprise::prompt {

// Finds out after each reply what is worth computing for the next turn: the history as the template will rewrite it,
// and the history without recall once the context fills. It has a thread of its own, since that takes as long as
// preparing a prompt.
class NextTurnPredictor {
public:
    using Deliver = std::function<void(cache::PredictedPrompt)>;

    NextTurnPredictor(ChatPrompts& chat, const PromptMaker& maker, const engine::Vocabulary& vocabulary,
                      Deliver deliver);

    // Does not block.
    void consider(std::shared_ptr<const Turn> turn, FinishedReply outcome, int max_reply_tokens);
    // Nothing is delivered after this.
    void stop() { thread_ = {}; }

private:
    struct Task {
        std::shared_ptr<const Turn> turn;
        FinishedReply outcome;
        int max_reply_tokens = -1;
    };

    void work(const std::stop_token& stop);
    std::optional<cache::PredictedPrompt> predict_rewrite(const Task& task) const;
    std::optional<cache::PredictedPrompt> predict_letting_go(const Task& task) const;
    std::optional<cache::PredictedPrompt> prediction_of(const Turn& last, Turn expected) const;

    ChatPrompts& chat_;
    const PromptMaker& maker_;
    engine::Vocabulary vocabulary_;
    Deliver deliver_;
    std::string unknown_;  // Stands for the texts that the client has yet to send.
    std::mutex mutex_;     // Guards tasks_.
    std::condition_variable_any wake_;
    std::deque<Task> tasks_;
    std::jthread thread_;
};

}  // namespace reprise::prompt
