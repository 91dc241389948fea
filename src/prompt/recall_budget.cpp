#include "prompt/recall_budget.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::prompt {
namespace {

// Budgets are divisors of the context size: 10 means a tenth.
constexpr int kPartForRecall = 10;
// Where each reply needs a trace of reasoning, most of the budget is kept for the traces.
constexpr int kPartForReasoningBesideTraces = 32;
// Only very short turns reach this limit. Without its trace, each would prefill the user's last message again.
constexpr int kPartForTraces = 6;
// The most that a template writes around a reply's reasoning, in tokens.
constexpr int kReasoningMarkup = 16;

int surplus_of(const Turn& turn, const Turn& bare) { return count(turn.prompt.tokens) - count(bare.prompt.tokens); }

}  // namespace

chat::Extent affordable_extent(const Turn& turn, const Turn& bare, const FinishedReply& outcome, const ChatStyle& style,
                               const engine::Vocabulary& vocabulary, int context) {
    const auto length = [&](std::string_view text) { return count(vocabulary.tokenize(text, {})); };
    const chat::Message& reply = outcome.message;
    // A model may spell a text with more tokens than the tokenizer does, and write white space that clients trim.
    const int spelling = count(outcome.tokens) - length(vocabulary.text(outcome.tokens));
    const int blanks = length(reply.content) - length(trim(reply.content));
    const int with_text = surplus_of(turn, bare) + std::max(0, spelling + blanks);
    const int with_reasoning = with_text + length(reply.reasoning.value_or("")) + kReasoningMarkup;

    // A template finds reasoning that has stayed in the content by itself.
    const bool needs_trace = !contains(reply.content, style.format.close) &&
                             style.chat_template.needs_trace_of_reasoning(turn.conversation.variables);
    return {.text = with_text <= context / kPartForRecall,
            .reasoning = with_reasoning <= context / (needs_trace ? kPartForReasoningBesideTraces : kPartForRecall),
            .trace = needs_trace && surplus_of(turn, bare) < context / kPartForTraces};
}

bool should_let_go(const Turn& turn, const Turn& bare, int max_reply_tokens, int context) {
    const int surplus = surplus_of(turn, bare);
    if (surplus <= 0) return false;
    const int left = context - count(turn.prompt.tokens);
    // Idle prefill may need many pauses, and the next message may be long. Agents set max_tokens far too high.
    if (turn.has_recalled_reasoning && turn.rendered.text.size() > bare.rendered.text.size())
        return left - std::clamp(max_reply_tokens, 0, context / 4) < context / 2;
    // Restoring sampled tokens adds so few that prefilling the whole history again is seldom worth it.
    return left < (context / 8) + (4 * surplus);
}

}  // namespace reprise::prompt
