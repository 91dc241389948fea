#include "models/splice.h"

#include "base/text.h"

namespace reprise::models {
namespace {

// A reply may quote its own end token.
constexpr int kMostEndsTried = 8;

}  // namespace

void Splicer::splice(prompt::Draft& draft, const chat::Recall::Memories& replies) const {
    Hasher hasher;
    std::size_t hashed = 0;
    for (const auto& memory : replies) {
        const chat::Spelling& spelling = memory->spelling;
        const std::size_t start = spelling.prompt_bytes;
        const std::size_t pinned = draft.pins.empty() ? 0 : draft.pins.back().end;
        if (start < pinned || start > draft.text.size() || spelling.tokens.empty()) continue;
        Hasher further = hasher;
        further.add(std::string_view(draft.text).substr(hashed, start - hashed));
        if (further.digest() != spelling.prompt) continue;
        hasher = further;
        hashed = start;

        TokenSpan tokens = spelling.tokens;
        if (const Token end = tokens.back(); vocabulary.ends_reply(end)) {
            tokens = tokens.first(tokens.size() - 1);
            respell(draft, *memory, vocabulary.text(tokens), end);
        }
        pin(draft, start, tokens);
    }
}

// Templates sort keys and trim blanks. Where the printed reply means the same, the generated one takes its place.
void Splicer::respell(prompt::Draft& draft, const chat::Recall::Memory& memory, const std::string& said,
                      Token end) const {
    const std::size_t start = memory.spelling.prompt_bytes;
    const std::string_view prompt = std::string_view(draft.text).substr(0, start);
    const std::string_view rest = std::string_view(draft.text).substr(start);
    const std::string end_text = vocabulary.piece(end);
    if (rest.starts_with(said + end_text)) return;
    std::size_t size = rest.find(end_text);
    for (int tried = 0; tried < kMostEndsTried && size != std::string_view::npos; ++tried) {
        if (means(memory.message, prompt, rest.substr(0, size))) {
            draft.replace(start, start + size, said);
            return;
        }
        size = rest.find(end_text, size + 1);
    }
}

bool Splicer::means(const chat::Message& reply, std::string_view prompt, std::string_view printed) const {
    // The results that follow refer to these.
    const auto prints_id = [&](const chat::ToolCall& call) { return contains(printed, call.id); };
    if (std::ranges::any_of(reply.tool_calls, prints_id)) return false;
    const auto known = tools.empty() ? nullptr : std::make_shared<chat::Tools>(tools);
    chat::Message read = chat::ReplyParser(format, prompt, {.tools = known}).read_all(printed).message();
    const std::string kept(trim(read.reasoning.value_or("")));
    // Harmony has one place for the text beside a call, and keeps it for as long as it keeps reasoning.
    const bool shares_place = format.harmony && !reply.tool_calls.empty() && !kept.empty();
    if (shares_place) read.content = reply.content;
    // What the template leaves out on purpose must stay out.
    return (shares_place || kept == trim(reply.reasoning.value_or(""))) && gist_of(read) == gist_of(reply);
}

// Pins as many of `tokens` as the text spells.
void Splicer::pin(prompt::Draft& draft, std::size_t start, TokenSpan tokens) const {
    const std::string_view text = draft.text;
    std::vector<std::size_t> ends = {start};
    for (const Token token : tokens) {
        const std::string piece = vocabulary.piece(token);
        if (!text.substr(ends.back()).starts_with(piece)) break;
        ends.push_back(ends.back() + piece.size());
    }
    const auto is_clean = [&](std::size_t end) {
        return unfinished_character(text.substr(0, end)) == 0 && !markers.spans(text, end);
    };
    while (ends.size() > 1 && !is_clean(ends.back())) ends.pop_back();
    if (ends.size() == 1) return;
    draft.pins.push_back(
        {.start = start, .end = ends.back(), .tokens = {tokens.begin(), tokens.begin() + count(ends) - 1}});
}

}  // namespace reprise::models
