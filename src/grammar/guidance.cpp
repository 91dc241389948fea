#include "grammar/guidance.h"

#include <llguidance.h>

#include <array>
#include <cmath>

#include "base/errors.h"
#include "base/text.h"

namespace reprise::grammar {
namespace {

class Matcher : public engine::Constraint {
public:
    Matcher(LlgMatcher* matcher, const engine::Vocabulary& vocabulary)
        : matcher_(matcher, llg_free_matcher), vocabulary_(vocabulary) {}

    std::unique_ptr<Constraint> clone() const override {
        return std::make_unique<Matcher>(llg_clone_matcher(matcher_.get()), vocabulary_);
    }

    bool allows(Token token) override {
        if (vocabulary_.ends_reply(token)) return llg_matcher_is_accepting(matcher_.get());
        const auto id = static_cast<LlgToken>(token);
        return !llg_matcher_is_stopped(matcher_.get()) && llg_matcher_validate_tokens(matcher_.get(), &id, 1) == 1;
    }

    void mask(std::span<float> logits) override {
        check(llg_matcher_compute_mask(matcher_.get()));
        const std::uint32_t* bits = llg_matcher_get_mask(matcher_.get());
        for (std::size_t token = 0; token < logits.size(); ++token) {
            if (((bits[token / 32] >> (token % 32)) & 1U) == 0) logits[token] = -INFINITY;
        }
    }

    void accept(Token token) override { check(llg_matcher_consume_token(matcher_.get(), token)); }

    // llguidance's message may go on to quote the whole grammar.
    std::string error() const {
        const char* text = llg_matcher_get_error(matcher_.get());
        const std::string_view all = text == nullptr ? "" : text;
        return std::string(all.substr(0, std::min<std::size_t>(all.find("\n   1 |"), 300)));
    }

private:
    void check(int status) const {
        if (status != 0) throw std::runtime_error("the reply's grammar failed: " + error());
    }

    std::unique_ptr<LlgMatcher, void (*)(LlgMatcher*)> matcher_;
    engine::Vocabulary vocabulary_;
};

}  // namespace

Guidance::Guidance(const engine::Vocabulary& vocabulary, std::string markup)
    : vocabulary_(vocabulary), markup_(std::move(markup)) {}

bool Guidance::is_special(Token token) const {
    if (vocabulary_.is_control(token) || vocabulary_.ends_reply(token)) return true;
    if (!vocabulary_.is_marker(token)) return false;
    const std::string piece = vocabulary_.piece(token);
    return !trim(piece).empty() && contains(markup_, piece);
}

void Guidance::load_tokens() const {
    std::string bytes;
    std::vector<std::uint32_t> sizes;
    for (Token token = 0; token < vocabulary_.size(); ++token) {
        const std::string piece = (is_special(token) ? "\xFF" : "") + vocabulary_.piece(token);
        bytes += piece;
        sizes.push_back(piece.size());
    }
    const Tokens reply_ends = vocabulary_.reply_ends();
    const std::vector<LlgToken> ends(reply_ends.begin(), reply_ends.end());
    if (ends.empty()) throw InvalidInput("the model has no token that ends a reply");
    const LlgTokenizerInitV2 init{.struct_size = sizeof(LlgTokenizerInitV2),
                                  .vocab_size = static_cast<std::uint32_t>(sizes.size()),
                                  .tok_eos = ends.front(),
                                  .token_lens = sizes.data(),
                                  .token_bytes = reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                  .use_approximate_greedy_tokenize_fn = true,
                                  .tok_eos_extra = ends.data() + 1,
                                  .tok_eos_extra_count = static_cast<std::uint32_t>(ends.size() - 1)};
    std::array<char, 256> error{};
    LlgTokenizer* tokenizer = llg_new_tokenizer_v2(&init, error.data(), error.size());
    if (tokenizer == nullptr) throw std::runtime_error(error.data());
    tokenizer_.reset(tokenizer, llg_free_tokenizer);
}

std::unique_ptr<engine::Constraint> Guidance::compile(const std::string& lark) const {
    std::call_once(loaded_, [this] { load_tokens(); });
    LlgConstraintInit init;
    llg_constraint_init_set_defaults(&init, tokenizer_.get());
    init.log_stderr_level = 0;
    init.limits.verbose_errors = false;
    auto matcher = std::make_unique<Matcher>(llg_new_matcher(&init, "lark", lark.c_str()), vocabulary_);
    if (const std::string error = matcher->error(); !error.empty()) throw InvalidInput(error);
    return matcher;
}

}  // namespace reprise::grammar
