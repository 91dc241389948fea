#include "prompt/sampled_token_restorer.h"

#include "base/text.h"

namespace reprise::prompt {
namespace {

// A reply may quote its own end token.
constexpr int kMaxEndsTried = 8;

// The length of the prefix of `text` that equals `said` apart from whitespace, if there is one.
std::optional<std::size_t> size_but_for_blanks(std::string_view said, std::string_view text) {
    if (trim(said).empty()) return std::nullopt;
    std::string_view rest = text;
    for (const char c : trim_right(said)) {
        if (is_blank(c)) continue;
        rest = trim_left(rest);
        if (!rest.starts_with(c)) return std::nullopt;
        rest.remove_prefix(1);
    }
    const std::string_view last_blanks = said.substr(trim_right(said).size());
    return text.size() - rest.size() + (std::ranges::mismatch(last_blanks, rest).in2 - rest.begin());
}

}  // namespace

void SampledTokenRestorer::restore(RenderedPrompt& rendered, const chat::Recall::Memories& replies) {
    Hasher hasher;
    std::size_t hashed = 0;
    for (const auto& memory : replies) {
        const chat::Spelling& spelling = memory->spelling;
        const std::size_t start = spelling.prompt_bytes;
        const std::size_t pinned = rendered.fixed.empty() ? 0 : rendered.fixed.back().end;
        if (start < pinned || start > rendered.text.size() || spelling.tokens.empty()) continue;
        Hasher further = hasher;
        further.add(std::string_view(rendered.text).substr(hashed, start - hashed));
        if (further.digest() != spelling.prompt) continue;
        hasher = further;
        hashed = start;

        const bool has_end = vocabulary_.ends_reply(spelling.tokens.back());
        const TokenSpan tokens = TokenSpan(spelling.tokens).first(spelling.tokens.size() - (has_end ? 1 : 0));
        const std::string said = vocabulary_.text(tokens);
        const std::string end = has_end ? vocabulary_.piece(spelling.tokens.back()) : "";
        if (const auto size = printed_size(rendered.text, *memory, said, end))
            rendered.replace(start, start + *size, said);
        fix(rendered, start, tokens);
    }
}

// Templates sort keys and trim blanks. Where the printed reply means the same, the generated one can take its place.
std::optional<std::size_t> SampledTokenRestorer::printed_size(std::string_view text, const chat::Recall::Memory& memory,
                                                              const std::string& said, const std::string& end) {
    const std::string_view prompt = take(text, memory.spelling.prompt_bytes);
    if (text.starts_with(said)) return std::nullopt;
    const auto loose = size_but_for_blanks(said, text);
    if (loose && !markers_.spans(text, *loose)) return loose;
    std::size_t size = end.empty() ? std::string_view::npos : text.find(end);
    for (int tried = 0; tried < kMaxEndsTried && size != std::string_view::npos; ++tried) {
        if (means(memory.message, prompt, text.substr(0, size))) return size;
        size = text.find(end, size + 1);
    }
    return std::nullopt;
}

bool SampledTokenRestorer::means(chat::Message reply, std::string_view prompt, std::string_view printed) {
    chat::split_inline_reasoning(reply, format_);
    // The results that follow refer to these.
    const auto prints_id = [&](const chat::ToolCall& call) { return contains(printed, call.id); };
    if (std::ranges::any_of(reply.tool_calls, prints_id)) return false;
    if (!tools_ && !tool_list_.empty()) tools_ = std::make_shared<chat::Tools>(tool_list_);
    chat::Message read = chat::ReplyParser(format_, prompt, {.tools = tools_}).read_all(printed).message();
    const std::string kept(trim(read.reasoning.value_or("")));
    // Harmony has one place for the text beside a call, and keeps it for as long as it keeps reasoning.
    const bool shares_place = format_.harmony && !reply.tool_calls.empty() && !kept.empty();
    if (shares_place) read.content = reply.content;
    // What the template leaves out on purpose must stay out.
    return (shares_place || kept == trim(reply.reasoning.value_or(""))) && gist_of(read) == gist_of(reply);
}

// Fixes as many of `tokens` as match the text.
void SampledTokenRestorer::fix(RenderedPrompt& rendered, std::size_t start, TokenSpan tokens) const {
    const std::string_view text = rendered.text;
    std::vector<std::size_t> ends = {start};
    for (const Token token : tokens) {
        const std::string piece = vocabulary_.piece(token);
        if (!text.substr(ends.back()).starts_with(piece)) break;
        ends.push_back(ends.back() + piece.size());
    }
    const auto is_clean = [&](std::size_t end) {
        return unfinished_character(text.substr(0, end)) == 0 && !markers_.spans(text, end);
    };
    while (ends.size() > 1 && !is_clean(ends.back())) ends.pop_back();
    if (ends.size() == 1) return;
    rendered.fixed.push_back(
        {.start = start, .end = ends.back(), .tokens = {tokens.begin(), tokens.begin() + count(ends) - 1}});
}

}  // namespace reprise::prompt
