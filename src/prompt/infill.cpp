#include "prompt/infill.h"

namespace reprise::prompt {
namespace {

void add(Tokens& tokens, TokenSpan more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

TokenSpan last(TokenSpan tokens, int most) { return tokens.last(std::clamp(most, 0, count(tokens))); }

// The fixed words are llama-server's, so that the answers are the same.
Tokens other_files(const engine::Vocabulary& vocabulary, const std::vector<Gap::File>& files) {
    const engine::Vocabulary::Infill marks = vocabulary.infill();
    Tokens tokens;
    const auto write = [&](Token mark, const std::string& text) {
        if (mark >= 0) tokens.push_back(mark);
        add(tokens, vocabulary.tokenize(text, {.add = false, .parse = false}));
    };
    if (marks.repository >= 0) write(marks.repository, "myproject\n");
    for (const auto& [name, text] : files) {
        write(marks.file, marks.file >= 0 ? name + "\n" : "\n\n--- snippet ---\n\n");
        write(-1, text);
    }
    if (marks.file >= 0) write(marks.file, "filename\n");
    return tokens;
}

}  // namespace

Tokens infill_tokens(const engine::Vocabulary& vocabulary, const Gap& gap, const InfillRoom& room) {
    const engine::Vocabulary::Infill marks = vocabulary.infill();
    const int quarter = room.own_file / 4;
    Tokens before = {marks.prefix};
    add(before, last(gap.prefix, 3 * quarter));
    add(before, gap.begun);
    Tokens after = {marks.suffix};
    add(after, TokenSpan(gap.suffix).first(std::clamp(quarter - 2 - count(gap.begun), 0, count(gap.suffix))));

    Tokens tokens;
    add(tokens, last(other_files(vocabulary, gap.others), room.others));
    if (vocabulary.adds_start()) tokens.push_back(vocabulary.tokenize("", {.add = true}).at(0));
    add(tokens, room.suffix_first ? after : before);
    add(tokens, room.suffix_first ? before : after);
    tokens.push_back(marks.middle);
    return tokens;
}

}  // namespace reprise::prompt
