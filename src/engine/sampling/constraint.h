#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/vocabulary.h"

namespace reprise::engine {

// Which tokens may come next in a reply. End tokens may once it is complete; they are never accepted.
class Constraint {
public:
    virtual ~Constraint() = default;

    virtual std::unique_ptr<Constraint> clone() const = 0;
    virtual bool allows(Token token) = 0;
    // Sets the logits of all other tokens to minus infinity.
    virtual void mask(std::span<float> logits) = 0;
    virtual void accept(Token token) = 0;

    // Accepts tokens up to the first one that the constraint does not allow.
    bool try_accept(TokenSpan tokens) {
        for (; !tokens.empty() && allows(tokens.front()); tokens = tokens.subspan(1)) accept(tokens.front());
        return tokens.empty();
    }
};

// Allows the tokens of `lead`, and then text that matches a GBNF grammar. Throws InvalidInput.
std::unique_ptr<Constraint> gbnf_constraint(const Vocabulary& vocabulary, const std::string& grammar, TokenSpan lead);

}  // namespace reprise::engine
