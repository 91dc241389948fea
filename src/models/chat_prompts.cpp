#include "models/chat_prompts.h"

#include <future>

#include "base/text.h"
#include "chat/billing_header.h"
#include "models/image_pins.h"
#include "models/splice.h"

namespace reprise::models {
namespace {

constexpr std::size_t kRecallBytes = std::size_t{256} << 20U;
// In a long conversation, the second rendering would be a fifth of the wait.
constexpr std::size_t kMessagesWorthAThread = 64;

// What recalled reasoning must leave of the context. Agents ask for far more than their replies need.
int room_for_reply(int most_tokens, int context) {
    constexpr int kLeast = 1024;
    return std::clamp(most_tokens, std::min(kLeast, context / 16), context / 4);
}

// Added tokens that the template has no use for are only words.
chat::Shield make_shield(const ChatPrompts::Parts& parts) {
    const std::string reasoning = parts.format.reasoning_markup();
    const std::string markup = parts.chat_template.source() + reasoning + parts.format.call_markup();
    std::vector<std::string> in_messages;
    std::vector<std::string> in_replies;
    for (Token token = 0; token < parts.vocabulary.size(); ++token) {
        if (!parts.vocabulary.is_marker(token)) continue;
        const std::string piece = parts.vocabulary.piece(token);
        const bool is_control = parts.vocabulary.is_control(token);
        if (is_control || contains(markup, piece)) in_messages.push_back(piece);
        if (is_control && (parts.format.harmony || !contains(reasoning, piece))) in_replies.push_back(piece);
    }
    return {Markers(std::move(in_messages)), Markers(std::move(in_replies))};
}

std::string contents_of(const chat::Conversation& conversation) {
    std::string all;
    for (const chat::Message& message : conversation.messages) {
        if (message.role != "assistant") all += message.content;
    }
    return all;
}

}  // namespace

ChatPrompts::ChatPrompts(const Parts& parts, const ChatSettings& settings, Shelf* shelf)
    : parts_(parts), keeps_billing_header_(settings.keeps_billing_header), shield_(make_shield(parts)) {
    if (settings.recall) recall_.emplace(kRecallBytes, shelf);
}

void ChatPrompts::clean(chat::Conversation& conversation) {
    if (!keeps_billing_header_) chat::drop_billing_header(conversation);
    if (recall_) recall_->restore_tools(conversation);
}

chat::Recall::Restored ChatPrompts::restore(chat::Conversation& conversation) {
    return recall_ ? recall_->restore(conversation) : chat::Recall::Restored();
}

prompt::Draft ChatPrompts::draft(chat::Conversation conversation, const chat::Recall::Memories& replies,
                                 bool with_outlook) const {
    const std::string tools = conversation.callable_tools();
    shield_.protect(conversation);
    const auto launch =
        conversation.messages.size() < kMessagesWorthAThread ? std::launch::deferred : std::launch::async;
    std::future<std::string> outlook;
    if (with_outlook)
        outlook = std::async(launch, [&] { return parts_.chat_template.try_render_next_turn(conversation); });
    prompt::Draft draft{.text = parts_.chat_template.render(conversation), .scope = conversation.scope};
    if (const std::string next = with_outlook ? outlook.get() : ""; !next.empty()) {
        std::string lasting(draft.text.begin(), std::ranges::mismatch(draft.text, next).in1);
        shield_.lift(lasting);
        draft.lasting = lasting.size();
    }
    draft.cuts = shield_.lift(draft.text);
    if (draft.lasting) draft.lasting = std::min(*draft.lasting, draft.text.size());
    Splicer(parts_.vocabulary, parts_.format, shield_.markers(), tools).splice(draft, replies);
    pin_images(draft, conversation.images);
    return draft;
}

Turn ChatPrompts::prepare(chat::Conversation conversation, bool with_outlook) {
    parts_.maker.refuse_if_huge(contents_of(conversation));
    clean(conversation);
    Turn turn{.conversation = conversation};
    const chat::Recall::Restored restored = restore(conversation);
    turn.place = restored.next;
    const auto write = [&](prompt::Draft written) {
        turn.prompt = parts_.maker.from_draft(written);
        turn.text = std::move(written.text);
    };
    try {
        write(draft(std::move(conversation), restored.replies, with_outlook));
        const int context = parts_.maker.context_size();
        const bool leaves_room =
            count(turn.prompt.tokens) + room_for_reply(turn.conversation.most_reply_tokens, context) <= context;
        if (leaves_room || !restored.added_reasoning) return turn;
    } catch (const prompt::TooLong&) {
        if (!restored.added_reasoning) throw;
    }
    // The client has counted without it.
    write(draft(turn.conversation, {}, with_outlook));
    return turn;
}

std::string ChatPrompts::text_of(const chat::Conversation& conversation) {
    try {
        return prepare(conversation).text;
    } catch (const prompt::TooLong&) {
        chat::Conversation cleaned = conversation;
        clean(cleaned);
        return parts_.chat_template.render(cleaned);
    }
}

int ChatPrompts::count_tokens(const chat::Conversation& conversation) {
    try {
        return count(prepare(conversation).prompt.tokens);
    } catch (const prompt::TooLong& error) {
        return error.tokens;
    }
}

std::string ChatPrompts::sketch(chat::Conversation conversation) {
    const chat::Recall::Memories replies = restore(conversation).replies;
    return draft(std::move(conversation), replies, false).text;
}

void ChatPrompts::remember(const Turn& turn, const Outcome& outcome) {
    if (!recall_) return;
    Hasher hasher;
    hasher.add(turn.text);
    recall_->remember(turn.place, outcome.message,
                      {.prompt_bytes = turn.text.size(), .prompt = hasher.digest(), .tokens = outcome.tokens});
}

}  // namespace reprise::models
