#pragma once

#include <memory>

#include "chat/reply_format.h"
#include "chat/special_token_escaper.h"
#include "chat/template.h"
#include "engine/model.h"
#include "grammar/compiler.h"
#include "prompt/prompt_maker.h"
#include "prompt/settings.h"

namespace reprise::prompt {

// A chat template with what is derived from it: reply format, escaper and grammar compiler. Thread-safe.
struct ChatStyle {
    ChatStyle(chat::TemplateSettings settings, const engine::Vocabulary& vocabulary);

    chat::Template chat_template;
    chat::ReplyFormat format;
    Tokens reasoning_markup;
    Tokens all_markup;  // That of calls too.
    chat::SpecialTokenEscaper escaper;
    grammar::Compiler compiler;
};

// A model's template, and the one that its file may have for conversations with tools. Thread-safe.
class ChatStyles {
public:
    // Throws InvalidInput, which says where a bad template came from.
    ChatStyles(const ChatSettings& settings, const engine::Model& model);

    const ChatStyle& plain() const { return *plain_; }
    const ChatStyle& with_tools() const { return with_tools_ ? *with_tools_ : plain(); }
    const ChatStyle& of(const chat::Conversation& conversation) const {
        return conversation.described_tools().empty() ? plain() : with_tools();
    }
    Seams seams() const;

private:
    std::unique_ptr<const ChatStyle> plain_;
    std::unique_ptr<const ChatStyle> with_tools_;  // May be null.
};

}  // namespace reprise::prompt
