#pragma once

#include <memory>
#include <optional>

#include "speculation/acceptance.h"
#include "speculation/copying/finder.h"

namespace reprise::speculation {

// Drafts for one reply what followed the best earlier match of its end, in the reply's own spelling.
class Copier {
public:
    // The first chances of its grades. A grade tells the kind of source, where in a line the token is, and how long the
    // match is by then.
    static Acceptance::Chances assumed();

    // The reply follows `prompt`, and copies from itself, `library` and `phrases`. The speller must outlive the copier.
    Copier(const Speller& speller, std::shared_ptr<const Corpus> library, TokenSpan prompt, TokenSpan phrases);

    // Drafts at most `size` tokens. Each call's text must extend that of the last. The reply has to go on with
    // `forced`.
    Guess guess(TokenSpan text, int size, std::string_view forced = {});

private:
    Guess copy(const Finding& found, int size) const;
    void put_first(std::string_view forced, int size, Guess& guess) const;
    Tokens tokens_as_in(const Source& source, std::string_view sequel, int size) const;
    Tokens tokens_after_last(std::string_view sequel) const;

    const Speller* speller_;
    Finder finder_;
    int length_;  // The tokens of the text that it has seen.
};

}  // namespace reprise::speculation
