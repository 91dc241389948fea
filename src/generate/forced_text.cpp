#include "generate/forced_text.h"

#include <optional>

namespace reprise::generate {
namespace {

constexpr std::size_t kLongestForced = 96;

std::optional<Token> only_letter(engine::Constraint& constraint, TokenSpan letters) {
    std::optional<Token> found;
    for (const Token letter : letters) {
        if (!constraint.allows(letter)) continue;
        if (found) return std::nullopt;
        found = letter;
    }
    return found;
}

}  // namespace

std::string forced_by(engine::Constraint& constraint, TokenSpan letters, const engine::Vocabulary& vocabulary) {
    std::optional<Token> letter = only_letter(constraint, letters);
    if (!letter) return "";
    const std::unique_ptr<engine::Constraint> ahead = constraint.clone();
    std::string text;
    for (; letter && text.size() < kLongestForced; letter = only_letter(*ahead, letters)) {
        text += vocabulary.piece(*letter);
        ahead->accept(*letter);
    }
    return text;
}

}  // namespace reprise::generate
