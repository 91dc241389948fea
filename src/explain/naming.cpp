#include "explain/naming.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/text.h"
#include "chat/client_context.h"

namespace reprise::explain {
namespace {

// A long question keeps its end too, since a pasted document often comes first.
constexpr std::size_t kNameHead = 100;
constexpr std::size_t kNameTail = 60;
constexpr std::size_t kClientBytes = 40;

// By the beginning of the User-Agent header.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kClientNames = {
    {{"claude-cli", "Claude Code"},
     {"codex", "Codex"},
     {"opencode", "OpenCode"},
     {"QwenCode", "Qwen Code"},
     {"GeminiCLI", "Gemini CLI"},
     {"Mozilla", "Browser"},
     {"OpenAI", "OpenAI SDK"},
     {"AsyncOpenAI", "OpenAI SDK"},
     {"Anthropic", "Anthropic SDK"},
     {"AsyncAnthropic", "Anthropic SDK"},
     {"Python-urllib", "Python"}}};

// aider and pi send the User-Agent of a library. aider writes these messages in the user's name.
constexpr std::string_view kEndOfExamples = "I switched to a new code base.";
constexpr std::array<std::string_view, 6> kAiderMessages = {kEndOfExamples,
                                                            "Here are some READ ONLY files",
                                                            "Here are summaries of some files present in my git",
                                                            "I have *added these files to the chat*",
                                                            "I am not sharing any files that you can edit",
                                                            "Don't try and edit any existing code without asking"};
constexpr std::string_view kInPiSystemText = "inside pi, a coding agent harness";

// Cline and Copilot put the question between these tags, amid their own text.
constexpr std::array<std::string_view, 2> kQuestionTags = {"task", "userRequest"};

using UserTexts = std::span<const std::string_view>;

bool is_by_aider(std::string_view text) {
    return std::ranges::any_of(kAiderMessages, [&](std::string_view it) { return trim_left(text).starts_with(it); });
}

// Agents name their tags with a hyphen or an underscore, which those of HTML lack.
std::string_view without_leading_blocks(std::string_view text) {
    while (text.starts_with('<')) {
        const std::string_view tag = text.substr(1, text.find_first_of("> \n") - 1);
        const std::string close = fmt::format("</{}>", tag);
        const std::size_t end = tag.find_first_of("-_") == std::string::npos ? std::string::npos : text.find(close);
        if (end == std::string::npos) break;
        text = trim_left(text.substr(end + close.size()));
    }
    return text;
}

std::string users_own_words(std::string_view content) {
    const std::string words = chat::split_context(content).words;
    for (const std::string_view tag : kQuestionTags) {
        const std::string open = fmt::format("<{}>", tag);
        const std::size_t start = words.find(open);
        const std::size_t end = words.find(fmt::format("</{}>", tag), start);
        if (end != std::string::npos && words.starts_with('<'))
            return std::string(trim(std::string_view(words).substr(0, end).substr(start + open.size())));
    }
    return std::string(without_leading_blocks(words));
}

std::string first_question(UserTexts texts) {
    const bool is_aider = std::ranges::any_of(texts, is_by_aider);
    const auto end_of_examples =
        std::ranges::find_if(texts, [](std::string_view it) { return trim_left(it).starts_with(kEndOfExamples); });
    for (auto text = end_of_examples == texts.end() ? texts.begin() : end_of_examples; text != texts.end(); ++text) {
        const std::string words = is_by_aider(*text) ? "" : users_own_words(*text);
        // aider appends its rules to the last message only.
        if (!words.empty()) return words.substr(0, is_aider ? words.find("\n\n") : words.size());
    }
    return "";
}

std::string as_name(std::string_view question) {
    std::string name;
    while (!question.empty()) {
        if (question.starts_with(chat::kImageMarkStart)) {
            take(question, chat::kImageMarkSize);
            name += "[image] ";
        } else if (const char next = take(question, 1).front(); !is_blank(next)) {
            name += next;
        } else if (!name.ends_with(' ')) {
            name += ' ';
        }
    }
    const std::string_view line = trim(name);
    if (line.size() <= kNameHead + kNameTail) return std::string(line);
    return whole_characters(line.substr(0, kNameHead)) + " … " + whole_characters(line.substr(line.size() - kNameTail));
}

std::string client_named(std::string_view program) {
    for (const auto& [start, name] : kClientNames) {
        if (program.starts_with(start)) return std::string(name);
    }
    return whole_characters(program.substr(0, kClientBytes));
}

Hash key_of(std::initializer_list<std::string_view> parts) { return std::hash<Digest>()(digest_of(parts)); }

std::string_view text_between(std::string_view text, std::string_view first, std::string_view second) {
    const std::size_t start = text.find(first);
    const std::size_t end = text.find(second, start);
    return end == std::string_view::npos ? "" : text.substr(0, end).substr(start + first.size());
}

std::string_view shared_end(std::string_view one, std::string_view other) {
    return one.substr(one.size() - common_suffix(one, other));
}

}  // namespace

Label Label::of(const chat::Conversation& conversation) {
    std::vector<std::string_view> texts;
    for (const chat::Message& message : conversation.messages) {
        if (message.role == "user") texts.emplace_back(message.content);
    }
    const chat::Origin& origin = conversation.origin;
    const std::string question = first_question(texts);
    const Hash key = origin.thread.empty()
                         ? key_of({origin.program, conversation.client, origin.person, conversation.session, question})
                         : key_of({origin.program, conversation.client, origin.thread});
    Label label{.key = key,
                .joins = key,
                .name = as_name(question),
                .client = client_named(origin.program),
                .has_examples = std::ranges::any_of(texts, is_by_aider)};
    if (label.has_examples) label.client = "aider";
    if (!conversation.messages.empty() && conversation.messages.front().role != "user" &&
        contains(conversation.messages.front().content, kInPiSystemText))
        label.client = "pi";
    return label;
}

Label Label::of_raw_prompt(std::string_view program) {
    const Hash key = key_of({program});
    return {.key = key, .joins = key, .client = client_named(program), .kind = ConversationKind::raw_prompts};
}

PromptNamer::PromptNamer(const chat::Template& chat_template) {
    chat::Conversation probe{.messages = {{.role = "user", .content = "FirstQuestion"},
                                          {.role = "assistant", .content = "FirstReply"},
                                          {.role = "user", .content = "SecondQuestion"}}};
    const std::string plain = chat_template.try_render(probe);
    probe.messages.insert(probe.messages.begin(), {.role = "system", .content = "SystemText"});
    const std::string instructed = chat_template.try_render(probe);

    const std::string_view before =
        shared_end(text_between(plain, "", "FirstQuestion"), text_between(plain, "FirstReply", "SecondQuestion"));
    // Some templates put the system text inside the first user message.
    const std::string_view always = trim(shared_end(before, text_between(instructed, "SystemText", "FirstQuestion")));
    before_ = always.empty() ? trim(before) : always;
    // Only the first mark after a message is the same whoever speaks next.
    const std::string_view after = trim(text_between(plain, "FirstQuestion", "FirstReply"));
    after_ = after.substr(0, std::min(after.find_first_of(">]\n"), after.size()) + 1);
}

std::string PromptNamer::name_of(std::string_view prompt) const {
    if (before_.empty() || after_.empty()) return "";
    std::vector<std::string_view> texts;
    for (std::size_t start = prompt.find(before_); start != std::string_view::npos; start = prompt.find(before_)) {
        prompt.remove_prefix(start + before_.size());
        texts.push_back(take(prompt, prompt.find(after_)));
    }
    return as_name(first_question(texts));
}

}  // namespace reprise::explain
