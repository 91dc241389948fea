#include "prompt/chat_prompts.h"

#include <future>

#include "chat/billing_header.h"
#include "chat/compaction.h"
#include "chat/reply_parser.h"
#include "prompt/image_tokens.h"
#include "prompt/recall_budget.h"
#include "prompt/sampled_token_restorer.h"

namespace reprise::prompt {
namespace {

constexpr std::size_t kRecallBytes = std::size_t{256} << 20U;
// In a long conversation the second rendering would be a fifth of the latency, so it runs in parallel.
constexpr std::size_t kMessagesWorthAThread = 64;

std::string contents_of(const chat::Conversation& conversation) {
    std::string all;
    for (const chat::Message& message : conversation.messages) {
        if (message.role != "assistant") all += message.content;
    }
    return all;
}

}  // namespace

ChatPrompts::ChatPrompts(const Parts& parts, const ChatSettings& settings, ValueStore* values)
    : parts_(parts), keeps_billing_header_(settings.keeps_billing_header) {
    if (settings.recall) recall_.emplace(kRecallBytes, values);
}

void ChatPrompts::clean(chat::Conversation& conversation) {
    if (!keeps_billing_header_) chat::drop_billing_header(conversation);
    if (recall_) recall_->restore_tools(conversation);
}

chat::Recall::Restored ChatPrompts::restore(chat::Conversation& conversation) {
    return recall_ ? recall_->restore(conversation) : chat::Recall::Restored();
}

Recalled ChatPrompts::recall(chat::Conversation conversation) {
    chat::Recall::Memories replies = restore(conversation).replies;
    return {std::move(conversation), std::move(replies)};
}

RenderedPrompt ChatPrompts::rendered(Recalled recalled, bool with_next_turn) const {
    chat::Conversation& conversation = recalled.conversation;
    const std::string tools = conversation.described_tools();
    const ChatStyle& style = parts_.styles.of(conversation);
    const std::size_t history = conversation.messages.size() - (conversation.continues_reply() ? 1 : 0);
    for (chat::Message& message : std::span(conversation.messages).first(history))
        chat::split_inline_reasoning(message, style.format);
    style.escaper.protect(conversation);
    const auto launch =
        conversation.messages.size() < kMessagesWorthAThread ? std::launch::deferred : std::launch::async;
    std::future<std::string> next_rendering;
    if (with_next_turn)
        next_rendering = std::async(launch, [&] { return style.chat_template.try_render_next_turn(conversation); });
    RenderedPrompt rendered{.text = style.chat_template.render(conversation),
                            .scope = conversation.scope,
                            .is_cached = conversation.is_cached};
    if (const std::string next = with_next_turn ? next_rendering.get() : ""; !next.empty()) {
        std::string lasting(rendered.text.begin(), std::ranges::mismatch(rendered.text, next).in1);
        style.escaper.lift(lasting);
        rendered.lasting = lasting.size();
    }
    rendered.cuts = style.escaper.lift(rendered.text);
    if (rendered.lasting) rendered.lasting = std::min(*rendered.lasting, rendered.text.size());
    SampledTokenRestorer(parts_.vocabulary, style.format, style.escaper.markers(), tools)
        .restore(rendered, recalled.replies);
    fix_image_tokens(rendered, conversation.images);
    return rendered;
}

std::optional<std::size_t> ChatPrompts::end_of_message(Recalled recalled, std::size_t index,
                                                       const std::string& text) const {
    recalled.conversation.messages[index].content += sentinel_;
    const std::string marked = rendered(std::move(recalled), false).text;
    const auto differs = std::ranges::mismatch(marked, text).in1;
    if (!trim_left({differs, marked.end()}).starts_with(sentinel_)) return std::nullopt;
    return differs - marked.begin();
}

// A template takes a compaction's instruction for a new question, and may drop the reasoning of the tool loop before
// it. No turn follows, so the loop can stay as it is cached.
void ChatPrompts::keep_last_loop(Turn& turn) {
    Recalled whole = recall(turn.conversation);
    Recalled history = whole;
    history.conversation.messages.pop_back();
    history.conversation.add_generation_prompt = false;
    const std::size_t last = history.conversation.messages.size() - 1;
    try {
        RenderedPrompt joined = rendered(history, false);
        const auto end = end_of_message(std::move(history), last, joined.text);
        const auto start = end_of_message(std::move(whole), last, turn.rendered.text);
        if (!end || !start || *end <= *start) return;
        joined.replace_end(*end, turn.rendered, *start);
        turn.prompt = parts_.maker.from_rendered(joined);
        turn.rendered = std::move(joined);
        turn.has_recalled = true;
    } catch (const InvalidInput&) {
        return;  // The template's own prompt fits, and is used.
    }
}

void ChatPrompts::write(Turn& turn, Recalled recalled, bool with_next_turn) const {
    if (turn.conversation.may_defer) turn.recalled = recalled;
    turn.rendered = rendered(std::move(recalled), with_next_turn);
    turn.prompt = parts_.maker.from_rendered(turn.rendered);
}

void ChatPrompts::write_without_recall(Turn& turn, bool with_next_turn) const {
    turn.place.first_recalled = turn.conversation.messages.size();
    write(turn, {.conversation = turn.conversation}, with_next_turn);
}

Turn ChatPrompts::prepare(chat::Conversation conversation, bool with_next_turn) {
    parts_.maker.refuse_if_huge(contents_of(conversation));
    clean(conversation);
    // A note needs a place between the last message and the reply.
    if (conversation.continues_reply() || !conversation.add_generation_prompt) conversation.may_defer = false;
    if (recall_) recall_->keep_tools(conversation);
    Turn turn{.conversation = conversation};
    const chat::Recall::Restored restored = restore(conversation);
    turn.place = restored.next;
    try {
        write(turn, {std::move(conversation), restored.replies}, with_next_turn);
        turn.has_recalled = restored.changed;
        turn.has_recalled_reasoning = restored.added_reasoning;
        // Deferred edits keep the loop by themselves.
        if (recall_ && !turn.conversation.may_defer && chat::asks_for_summary(turn.conversation)) keep_last_loop(turn);
    } catch (const InvalidInput&) {
        if (!restored.changed && !turn.conversation.has_kept_tools) throw;
        // What recall adds may overflow the context, which the client budgeted without it, or upset the template.
        if (turn.conversation.has_kept_tools) turn.conversation.tools.clear();
        write_without_recall(turn, with_next_turn);
    }
    return turn;
}

std::optional<Turn> ChatPrompts::without_recall(const Turn& turn, bool drops_kept_tools) const {
    const bool drops_tools = drops_kept_tools && turn.conversation.has_kept_tools;
    if (!turn.has_recalled && !drops_tools) return std::nullopt;
    Turn bare{.conversation = turn.conversation, .place = turn.place};
    if (drops_tools) bare.conversation.tools.clear();
    bare.conversation.may_defer = false;
    try {
        write_without_recall(bare, false);
    } catch (const std::exception&) {
        return std::nullopt;  // The reply is already being generated, and does not depend on this.
    }
    return bare;
}

std::string ChatPrompts::plain_text_of(chat::Conversation conversation) {
    clean(conversation);
    return parts_.styles.of(conversation).chat_template.render(conversation);
}

int ChatPrompts::count_tokens(const chat::Conversation& conversation) {
    try {
        return count(prepare(conversation).prompt.tokens);
    } catch (const TooLong& error) {
        return error.tokens;
    }
}

std::string ChatPrompts::sketch(chat::Conversation conversation) {
    return rendered(recall(std::move(conversation)), false).text;
}

void ChatPrompts::remember_request(const Turn& turn) {
    if (recall_ && turn.conversation.is_cached) recall_->remember_tools(turn.conversation, turn.place);
}

void ChatPrompts::remember(const Turn& turn, const Turn& bare, const FinishedReply& outcome) {
    if (!recall_) return;
    Hasher hasher;
    hasher.add(turn.rendered.text);
    recall_->remember(turn.place, outcome.message,
                      {.prompt_bytes = turn.rendered.text.size(), .prompt = hasher.digest(), .tokens = outcome.tokens},
                      affordable_extent(turn, bare, outcome, parts_.styles.of(turn.conversation), parts_.vocabulary,
                                        parts_.maker.context_size()));
}

void ChatPrompts::let_go(const chat::Recall::Position& next) {
    if (recall_) recall_->let_go(next);
}

}  // namespace reprise::prompt
