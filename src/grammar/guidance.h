#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "engine/sampling/constraint.h"

struct LlgTokenizer;

namespace reprise::grammar {

// llguidance for one vocabulary. Thread-safe.
class Guidance {
public:
    // The added tokens that `markup` spells are special too.
    Guidance(const engine::Vocabulary& vocabulary, std::string markup);

    const engine::Vocabulary& vocabulary() const { return vocabulary_; }
    // A special token is no text to a grammar, which has to name it by its id.
    bool is_special(Token token) const;

    // Takes llguidance's form of Lark. Throws InvalidInput with its complaint.
    std::unique_ptr<engine::Constraint> compile(const std::string& lark) const;

private:
    void load_tokens() const;

    engine::Vocabulary vocabulary_;
    std::string markup_;
    // The tokenizer is built on first use, since it takes time and memory that most servers need not spend.
    mutable std::once_flag loaded_;
    mutable std::shared_ptr<LlgTokenizer> tokenizer_;
};

}  // namespace reprise::grammar
