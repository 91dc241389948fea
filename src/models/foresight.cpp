#include "models/foresight.h"

#include <spdlog/spdlog.h>

#include "base/text.h"

namespace reprise::models {
namespace {

constexpr std::size_t kMostTasks = 4;
// A reply that was cut off seldom comes back, so only the history before it is worth the work.
constexpr int kLeastWorkAfterCutOff = 32;

// The reply as the client will return it, results for its calls, and a question.
chat::Conversation next_turn(chat::Conversation conversation, chat::Message reply, const std::string& unknown) {
    std::vector<chat::Message>& messages = conversation.messages;
    if (std::ranges::none_of(messages, [](const chat::Message& it) { return it.reasoning.has_value(); })) {
        reply.reasoning.reset();
    }
    messages.push_back(reply);
    for (const chat::ToolCall& call : reply.tool_calls) {
        messages.push_back({.role = "tool", .content = unknown, .tool_call_id = call.id});
    }
    messages.push_back({.role = "user", .content = unknown});
    return conversation;
}

// Ends a prompt after the start of the message that `position` is in, and one token more.
void cut_at_message(cache::Prompt& prompt, int position) {
    std::vector<int>& starts = prompt.outline.message_starts;
    starts.erase(std::ranges::upper_bound(starts, position), starts.end());
    const bool is_near = !starts.empty() && position - starts.back() <= cache::kLongestGenerationPrompt;
    prompt.tokens.resize(is_near ? starts.back() + 1 : position);
    // The client may yet return the reply in another form.
    prompt.outline.next_turn = starts.size() > 1 ? std::optional(starts[starts.size() - 2]) : std::nullopt;
}

}  // namespace

Foresight::Foresight(ChatPrompts& chat, const prompt::PromptMaker& maker, const engine::Vocabulary& vocabulary,
                     Deliver deliver)
    : chat_(chat),
      maker_(maker),
      vocabulary_(vocabulary),
      deliver_(std::move(deliver)),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void Foresight::consider(std::shared_ptr<const Turn> turn, Outcome outcome) {
    // Inside a tool loop, only results are expected. But a client that made one call a question may ask the next.
    if (!outcome.message.tool_calls.empty() && turn->conversation.messages.back().role != "user") return;
    const std::scoped_lock lock(mutex_);
    if (tasks_.size() == kMostTasks) tasks_.pop_front();
    tasks_.push_back({std::move(turn), std::move(outcome)});
    wake_.notify_one();
}

void Foresight::work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [&] { return !tasks_.empty(); }) && !stop.stop_requested()) {
        const Task task = std::move(tasks_.front());
        tasks_.pop_front();
        lock.unlock();
        try {
            if (auto forecast = foresee(*task.turn, task.outcome)) deliver_(std::move(*forecast));
        } catch (const std::exception& error) {
            spdlog::debug("the next turn cannot be foreseen: {:?}", std::string_view(error.what()));
        }
        lock.lock();
    }
}

std::optional<scheduler::Forecast> Foresight::foresee(const Turn& turn, const Outcome& outcome) const {
    const std::string unknown = random_word(24);
    const chat::Conversation next = next_turn(turn.conversation, outcome.message, unknown);
    // A reply's last token is never computed.
    const TokenSpan computed = TokenSpan(outcome.tokens).first(std::max(0, count(outcome.tokens) - 1));
    if (chat_.sketch(next).starts_with(turn.text + vocabulary_.text(computed))) return std::nullopt;

    Turn expected = chat_.prepare(next);
    const std::size_t known = expected.text.find(unknown);
    if (known == std::string::npos) return std::nullopt;
    cache::Prompt& prompt = expected.prompt;
    cut_at_message(prompt, maker_.position_from_end(prompt.tokens, expected.text.size() - known));
    const int fork = common_prefix(prompt.tokens, turn.prompt.tokens);
    if (fork + 1 >= count(prompt.tokens)) return std::nullopt;
    return scheduler::Forecast{.prompt = std::move(prompt),
                               .fork = fork,
                               .least_work = outcome.cut_off ? kLeastWorkAfterCutOff : 1,
                               .doubtful = outcome.cut_off || !outcome.message.tool_calls.empty() || !chat_.recalls()};
}

}  // namespace reprise::models
