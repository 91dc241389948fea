#include "engine/vocabulary.h"

#include <llama.h>

#include "engine/long_runs.h"

namespace reprise::engine {
namespace {

// The engine's `write` returns the size of its output, negated if that did not fit.
template <class Buffer, class Write>
void fill(Buffer& buffer, const Write& write) {
    const int size = write();
    buffer.resize(std::abs(size));
    if (size < 0) write();
}

Tokens tokenize_whole(const llama_vocab* vocab, std::string_view text, Vocabulary::Specials specials) {
    Tokens tokens(text.size() + 4);  // Enough, unless the tokenizer expands the text first.
    fill(tokens, [&] {
        return llama_tokenize(vocab, text.data(), static_cast<int>(text.size()), tokens.data(), count(tokens),
                              specials.add, specials.parse);
    });
    tokens.shrink_to_fit();
    return tokens;
}

}  // namespace

int Vocabulary::size() const { return llama_vocab_n_tokens(vocab_); }

int Vocabulary::type() const { return llama_vocab_type(vocab_); }

Tokens Vocabulary::tokenize(std::string_view text, Specials specials) const {
    // Only BPE uses regular expressions, and the others would put a space before each part.
    const auto parts = type() == LLAMA_VOCAB_TYPE_BPE ? cut_long_runs(text) : std::vector{text};
    Tokens tokens = tokenize_whole(vocab_, parts.front(), specials);
    const int closing = specials.add && llama_vocab_get_add_eos(vocab_) ? 1 : 0;
    for (const std::string_view part : std::span(parts).subspan(1)) {
        const Tokens more = tokenize_whole(vocab_, part, {.add = false, .parse = specials.parse});
        tokens.insert(tokens.end() - closing, more.begin(), more.end());
    }
    return tokens;
}

Tokens Vocabulary::tokenize_rest(std::string_view text) const {
    if (type() == LLAMA_VOCAB_TYPE_BPE) return tokenize(text, {});
    const Tokens lead = tokenize("\n", {});
    if (this->text(lead) == "\n") return tokenize(text, {});
    const Tokens tokens = tokenize("\n" + std::string(text), {});
    if (common_prefix(lead, tokens) < count(lead)) return tokenize(text, {});
    return {tokens.begin() + count(lead), tokens.end()};
}

std::string Vocabulary::piece(Token token) const {
    if (is_image_token(token)) return "";
    std::string bytes(15, '\0');
    fill(bytes, [&] { return llama_token_to_piece(vocab_, token, bytes.data(), count(bytes), 0, true); });
    return bytes;
}

std::string Vocabulary::text(TokenSpan tokens) const {
    std::string text;
    for (const Token token : tokens) text += piece(token);
    return text;
}

bool Vocabulary::is_control(Token token) const { return llama_vocab_is_control(vocab_, token); }

bool Vocabulary::is_marker(Token token) const {
    return is_control(token) || (llama_vocab_get_attr(vocab_, token) & LLAMA_TOKEN_ATTR_USER_DEFINED) != 0;
}

bool Vocabulary::ends_reply(Token token) const { return llama_vocab_is_eog(vocab_, token); }

Tokens Vocabulary::reply_ends() const {
    Tokens tokens;
    for (Token token = 0, end = size(); token < end; ++token) {
        if (ends_reply(token)) tokens.push_back(token);
    }
    return tokens;
}

TokenSpan Vocabulary::suppressed() const {
    int size = 0;
    const Token* tokens = llama_vocab_get_suppress_tokens(vocab_, &size);
    return {tokens, static_cast<std::size_t>(size)};
}

Vocabulary::Infill Vocabulary::infill() const {
    return {.prefix = llama_vocab_fim_pre(vocab_),
            .suffix = llama_vocab_fim_suf(vocab_),
            .middle = llama_vocab_fim_mid(vocab_),
            .repository = llama_vocab_fim_rep(vocab_),
            .file = llama_vocab_fim_sep(vocab_)};
}

bool Vocabulary::adds_start() const { return llama_vocab_get_add_bos(vocab_); }

std::string Vocabulary::start_text() const {
    return contains(llama_vocab_bos(vocab_)) ? piece(llama_vocab_bos(vocab_)) : "";
}

std::string Vocabulary::end_text() const {
    return contains(llama_vocab_eos(vocab_)) ? piece(llama_vocab_eos(vocab_)) : "";
}

}  // namespace reprise::engine
