#include "engine/sampling/constraint.h"

#include <fmt/format.h>
#include <llama.h>

#include <cmath>

#include "base/errors.h"

namespace reprise::engine {
namespace {

// The engine parses and checks a grammar by recursion.
constexpr std::size_t kLongestGrammar = std::size_t{256} << 10U;
constexpr int kDeepestGrammar = 100;

void limit_nesting(std::string_view grammar) {
    int depth = 0;
    char awaited = 0;  // What ends the string, class or comment that is being read.
    for (std::size_t i = 0; i < grammar.size(); ++i) {
        const char c = grammar[i];
        if (awaited != 0) {
            if (c == '\\' && awaited != '\n') ++i;
            if (c == awaited || (c == '\r' && awaited == '\n')) awaited = 0;
        } else if (const std::size_t kind = std::string_view("\"[#<").find(c); kind != std::string_view::npos) {
            awaited = "\"]\n>"[kind];
        } else if (c == ')') {
            --depth;
        } else if (c == '(' && ++depth > kDeepestGrammar) {
            throw InvalidInput(fmt::format("'grammar' is nested more than {} levels deep", kDeepestGrammar));
        }
    }
}

class Gbnf : public Constraint {
public:
    explicit Gbnf(llama_sampler* sampler) : sampler_(sampler, llama_sampler_free) {}

    std::unique_ptr<Constraint> clone() const override {
        return std::make_unique<Gbnf>(llama_sampler_clone(sampler_.get()));
    }

    bool allows(Token token) override {
        llama_token_data candidate{token, 0, 0};
        apply({&candidate, 1});
        return std::isfinite(candidate.logit);
    }

    void mask(std::span<float> logits) override {
        std::vector<llama_token_data> candidates(logits.size());
        for (Token token = 0; token < count(logits); ++token) candidates[token] = {token, logits[token], 0};
        apply(candidates);
        for (const llama_token_data& candidate : candidates) logits[candidate.id] = candidate.logit;
    }

    void accept(Token token) override { llama_sampler_accept(sampler_.get(), token); }

private:
    void apply(std::span<llama_token_data> candidates) {
        llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
        llama_sampler_apply(sampler_.get(), &array);
    }

    std::unique_ptr<llama_sampler, void (*)(llama_sampler*)> sampler_;
};

}  // namespace

std::unique_ptr<Constraint> gbnf_constraint(const Vocabulary& vocabulary, const std::string& grammar, TokenSpan lead) {
    if (grammar.size() > kLongestGrammar) {
        throw InvalidInput(fmt::format("'grammar' is longer than {} bytes", kLongestGrammar));
    }
    limit_nesting(grammar);
    std::string whole = "whole-reply ::=";
    for (const Token token : lead) whole += fmt::format(" <[{}]>", token);
    whole += " root\n" + grammar;
    llama_sampler* sampler = llama_sampler_init_grammar(vocabulary.handle(), whole.c_str(), "whole-reply");
    if (sampler == nullptr) {
        throw InvalidInput("'grammar' is not valid GBNF with a rule 'root'; the server's log says why");
    }
    return std::make_unique<Gbnf>(sampler);
}

}  // namespace reprise::engine
