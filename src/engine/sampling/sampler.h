#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/sampling/settings.h"
#include "engine/vocabulary.h"
#include "types/dice.h"

struct llama_sampler;
struct llama_token_data;

namespace reprise::engine {

struct Likelihood {
    Token token = 0;
    float value = 0;
};

// A chosen token and its likeliest rivals.
struct Logprobs {
    float chosen = 0;
    std::vector<Likelihood> top;
};

// Log-probabilities as the model gives them, before any sampler.
Logprobs model_logprobs(std::span<const float> logits, Token chosen, int top);

// The sampler chain of one reply.
class Sampler {
public:
    // `longest` bounds the prompt and the reply together.
    Sampler(const Vocabulary& vocabulary, const SamplingSettings& settings, TokenSpan prompt, int longest);
    Sampler(const Sampler&) = delete;
    Sampler& operator=(const Sampler&) = delete;
    ~Sampler();

    // The caller may reject a sampled token. Only accept() makes it part of the reply.
    Token pick(std::span<const float> logits);
    void accept(Token token);
    // The dice for the next token. There are none with a seed, whose tokens are llama-server's, nor without chance.
    const std::optional<Dice>& dice() const { return dice_; }
    // Probabilities among the candidates that the chain left in the last call.
    Logprobs sampled_logprobs(Token chosen, int top) const;

private:
    std::unique_ptr<llama_sampler, void (*)(llama_sampler*)> chain_;
    int shortlist_;  // How many of the highest logits can matter.
    std::vector<llama_token_data> candidates_;
    std::span<const llama_token_data> survivors_;
    std::optional<Dice> dice_;
    bool has_picked_ = false;  // Since the last token was accepted.
};

}  // namespace reprise::engine
