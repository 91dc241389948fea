// Constrains sampling to what the client asked for: a grammar, a reasoning budget, or no tool calls.
#pragma once

#include <deque>
#include <memory>

#include "chat/reply_parser.h"
#include "engine/sampling/constraint.h"
#include "engine/sampling/sampler.h"
#include "generate/reply_settings.h"

namespace reprise::generate {

struct Rules {
    std::shared_ptr<const engine::Constraint> constraint;       // Applies to everything after the reasoning.
    std::shared_ptr<const engine::Constraint> call_constraint;  // Or this applies lazily, from `call_opener`.
    Tokens call_opener;
    TokenSpan letters;  // The tokens of single characters, with which forced text is found.
    int budget = -1;
    Tokens opener;  // Opens the reasoning, during which the constraint does not apply.
    Tokens close;
    Tokens bridge;
    Tokens budget_message;
    std::vector<Tokens> banned;

    // Adds the rules for a chat reply, which `parser` is about to parse.
    void add_for_chat(const ReplySettings& settings, const chat::ReplyFormat& format, const chat::ReplyParser& parser,
                      const engine::Vocabulary& vocabulary);
};

class ConstrainedDecoder {
public:
    ConstrainedDecoder(const engine::Vocabulary& vocabulary, Rules rules, chat::ReplyParser parser, TokenSpan prompt);

    Token choose(engine::Sampler& sampler, std::span<const float> logits);
    // Advances by one token. `text` is what the parser is to see of it.
    void accept(Token token, std::string_view text);
    // Returns the text that has to come next, as far as that is known.
    const std::string& forced_text();

private:
    enum class Phase : std::uint8_t { opening, reasoning, answer };

    void end_reasoning(TokenSpan last_words);
    void watch_for_call();
    bool follows(TokenSpan tokens) const;
    void follow_opener(Token token);
    bool is_constrained() const { return constraint_ && phase_ != Phase::reasoning; }
    Tokens banned_now() const;
    bool allows(Token token);
    Token choose_again(engine::Sampler& sampler, std::span<const float> logits);

    engine::Vocabulary vocabulary_;
    Rules rules_;
    chat::ReplyParser parser_;  // A separate parser, since half characters are held back from the reply's.
    std::unique_ptr<engine::Constraint> constraint_;
    Phase phase_ = Phase::answer;
    int opened_ = 0;          // Tokens of the opener so far.
    bool must_open_ = false;  // The constraint rejects them, so the opener must be completed.
    int reasoned_ = 0;        // Tokens.
    std::string last_bytes_;
    Tokens recent_;
    std::deque<Token> forced_;
    std::string forced_text_;
};

}  // namespace reprise::generate
