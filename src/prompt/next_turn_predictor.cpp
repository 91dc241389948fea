#include "prompt/next_turn_predictor.h"

#include <spdlog/spdlog.h>

#include "base/log_text.h"
#include "base/os.h"
#include "base/text.h"
#include "chat/compaction.h"
#include "prompt/edit_deferrer.h"
#include "prompt/recall_budget.h"

namespace reprise::prompt {
namespace {

constexpr std::size_t kMaxTasks = 4;
// Clients seldom send a truncated reply back, so only the history before it is worth a prefill.
constexpr int kMinWorkAfterCutOff = 32;
// The placeholder is short, so that it fits wherever a real message would.
constexpr std::size_t kUnknownSize = 8;

// Appends the reply as the client will return it, then placeholder results for its calls or else a user message.
chat::Conversation next_turn(chat::Conversation conversation, chat::Message reply, const std::string& unknown) {
    std::vector<chat::Message>& messages = conversation.messages;
    if (std::ranges::none_of(messages, [](const chat::Message& it) { return it.reasoning.has_value(); })) {
        reply.reasoning.reset();
    }
    messages.push_back(reply);
    for (const chat::ToolCall& call : reply.tool_calls) {
        messages.push_back({.role = "tool", .content = unknown, .tool_call_id = call.id});
    }
    if (reply.tool_calls.empty()) messages.push_back({.role = "user", .content = unknown});
    return conversation;
}

// Truncates a prompt one token after the start of the message that contains `position`.
void cut_at_message(cache::Prompt& prompt, int position) {
    std::vector<int>& starts = prompt.structure.message_starts;
    starts.erase(std::ranges::upper_bound(starts, position), starts.end());
    const bool is_near = !starts.empty() && position - starts.back() <= cache::kLongestGenerationPrompt;
    prompt.tokens.resize(is_near ? starts.back() + 1 : position);
    // The client may yet return the reply in another form.
    prompt.structure.next_turn = starts.size() > 1 ? std::optional(starts[starts.size() - 2]) : std::nullopt;
}

}  // namespace

NextTurnPredictor::NextTurnPredictor(ChatPrompts& chat, const PromptMaker& maker, const engine::Vocabulary& vocabulary,
                                     Deliver deliver)
    : chat_(chat),
      maker_(maker),
      vocabulary_(vocabulary),
      deliver_(std::move(deliver)),
      unknown_(random_word(kUnknownSize)) {}

void NextTurnPredictor::consider(Task task) {
    queue_.add([this, task = std::move(task)] { predict(task); }, kMaxTasks);
}

void NextTurnPredictor::stop() {
    const Lock lock(mutex_);
    stopped_ = true;
}

void NextTurnPredictor::predict(const Task& task) {
    if (const Lock lock(mutex_); stopped_) return;
    try {
        guesses_.note_request(*task.turn);
        if (os::runs_on_battery()) return;
        const auto deliver = [&](std::optional<cache::PredictedPrompt> predicted) {
            if (const Lock lock(mutex_); predicted && !stopped_) deliver_(std::move(*predicted));
        };
        // A compaction's conversation has no next turn, so its exact prompt is no longer wanted either.
        if (const chat::Conversation& conversation = task.turn->conversation; chat::asks_for_summary(conversation)) {
            if (task.on_exact_cached) deliver(cache::PredictedPrompt{.deferring = key_of_conversation(conversation)});
        } else if (task.on_exact_cached) {
            deliver(predict_exact(task));
        } else {
            deliver(predict_rewrite(task));
            deliver(predict_letting_go(task));
        }
    } catch (const std::exception& error) {
        spdlog::debug("the next turn cannot be foreseen: {:?}",
                      std::string_view(may_log_text() ? error.what() : "--log-text logs why"));
    }
}

std::optional<cache::PredictedPrompt> NextTurnPredictor::predict_rewrite(const Task& task) {
    const Turn& turn = *task.turn;
    const FinishedReply& outcome = task.outcome;
    const bool calls = !outcome.message.tool_calls.empty();
    // Inside a tool loop, only results are expected. But a client that made one call a question may ask the next.
    if (calls && turn.conversation.messages.back().role != "user") return std::nullopt;
    chat::Conversation next = next_turn(turn.conversation, outcome.message, unknown_);
    if (calls) next.messages.push_back({.role = "user", .content = unknown_});
    // A reply's last token is sampled but never decoded, so it has no KV.
    const TokenSpan computed = TokenSpan(outcome.tokens).first(std::max(0, count(outcome.tokens) - 1));
    if (chat_.sketch(next).starts_with(turn.rendered.text + vocabulary_.text(computed))) return std::nullopt;

    std::optional<cache::PredictedPrompt> predicted = prediction_of(turn, chat_.prepare(std::move(next)));
    Guess kind = outcome.cut_off ? Guess::question_after_cut_off : Guess::question_after_answer;
    if (calls) kind = Guess::question_after_call;
    if (!predicted || !guesses_.add(turn, kind, *predicted)) return std::nullopt;
    predicted->min_work = outcome.cut_off ? kMinWorkAfterCutOff : 1;
    predicted->doubtful = outcome.cut_off || calls || !chat_.recalls();
    return predicted;
}

std::optional<cache::PredictedPrompt> NextTurnPredictor::predict_letting_go(const Task& task) const {
    const Turn& turn = *task.turn;
    const int context = maker_.context_size();
    // No conversation has to drop its recall this early, so most are spared the rendering.
    if (!chat_.recalls() || count(turn.prompt.tokens) + count(task.outcome.tokens) < context / 5) return std::nullopt;
    const Turn expected = chat_.prepare(next_turn(turn.conversation, task.outcome.message, unknown_));
    std::optional<Turn> bare = chat_.without_recall(expected);
    // If the next prompt does not fit with recall, prepare() has already left it out.
    const bool has_to = !expected.has_recalled && expected.place.first_recalled > turn.place.first_recalled;
    if (!has_to && !(bare && should_let_go(expected, *bare, task.max_reply_tokens, context))) return std::nullopt;

    std::optional<cache::PredictedPrompt> predicted = prediction_of(turn, std::move(bare).value_or(expected));
    if (!predicted) return std::nullopt;
    // Until the idle prefill is complete, the conversation keeps its recall and its cached KV.
    predicted->doubtful = !has_to;
    predicted->on_ready = [&chat = chat_, place = expected.place] { chat.let_go(place); };
    return predicted;
}

std::optional<cache::PredictedPrompt> NextTurnPredictor::predict_exact(const Task& task) const {
    const chat::Conversation& conversation = task.turn->conversation;
    std::optional<cache::Prompt> prompt =
        known_part(chat_.prepare(next_turn(conversation, task.outcome.message, unknown_)));
    if (!prompt) return std::nullopt;
    const int length = count(prompt->tokens);
    return cache::PredictedPrompt{.prompt = std::move(*prompt),
                                  .fork = length,
                                  .doubtful = true,
                                  .deferring = key_of_conversation(conversation),
                                  .on_ready = task.on_exact_cached};
}

std::optional<cache::Prompt> NextTurnPredictor::known_part(Turn expected) const {
    const std::string& text = expected.rendered.text;
    const std::size_t known = text.find(unknown_);
    if (known == std::string::npos) return std::nullopt;
    cut_at_message(expected.prompt, maker_.position_from_end(expected.prompt.tokens, text.size() - known));
    return std::move(expected.prompt);
}

std::optional<cache::PredictedPrompt> NextTurnPredictor::prediction_of(const Turn& last, Turn expected) const {
    std::optional<cache::Prompt> known = known_part(std::move(expected));
    if (!known) return std::nullopt;
    cache::Prompt& prompt = *known;
    const int fork = common_prefix(prompt.tokens, last.prompt.tokens);
    if (fork + 1 >= count(prompt.tokens)) return std::nullopt;
    return cache::PredictedPrompt{.prompt = std::move(prompt), .fork = fork};
}

}  // namespace reprise::prompt
