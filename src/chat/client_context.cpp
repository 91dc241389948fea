#include "chat/client_context.h"

#include <array>
#include <span>

#include "base/text.h"

namespace reprise::chat {
namespace {

// These are from Claude Code and Qwen Code, Codex, Cline, and Gemini CLI.
constexpr std::array<std::string_view, 5> kContextTags = {
    "<system-reminder>", "<environment_context>", "<user_instructions>", "<environment_details>", "<session_context>"};
// People write this tag too, so it counts only below the heading in which Codex names its file.
constexpr std::array<std::string_view, 1> kTagsBelowHeading = {"<INSTRUCTIONS>"};

std::size_t line_size(std::string_view text) { return std::min(text.find('\n'), text.size() - 1) + 1; }

// The size of the block of context that `text` begins with, and of the blanks after it. Zero if there is none, and npos
// if it never ends.
std::size_t block_size(std::string_view text) {
    const bool has_heading = text.starts_with("# ") && contains(text.substr(0, line_size(text)), ".");
    const std::string_view tagged = has_heading ? trim_left(text.substr(line_size(text))) : text;
    using Tags = std::span<const std::string_view>;
    for (const std::string_view tag : has_heading ? Tags(kTagsBelowHeading) : Tags(kContextTags)) {
        if (!tagged.starts_with(tag)) continue;
        const std::string close = std::string("</").append(tag.substr(1));
        const std::size_t end = tagged.find(close);
        if (end == std::string_view::npos) return std::string_view::npos;
        return text.size() - trim_left(tagged.substr(end + close.size())).size();
    }
    return 0;
}

}  // namespace

UserText split_context(std::string_view content) {
    UserText parts;
    while (!content.empty()) {
        const std::size_t block = block_size(content);
        if (block == 0 || block == std::string_view::npos) {
            parts.words += take(content, block == 0 ? line_size(content) : block);
        } else {
            parts.context.append(take(content, block)).push_back('\n');
            ++parts.blocks;
        }
    }
    parts.words = std::string(trim(parts.words));
    return parts;
}

std::size_t leading_context_size(std::string_view content) {
    std::size_t size = 0;
    for (std::string_view rest = trim_left(content); !rest.empty(); size = content.size() - rest.size()) {
        const std::size_t block = block_size(rest);
        if (block == 0 || block == std::string_view::npos) break;
        take(rest, block);
    }
    return size;
}

}  // namespace reprise::chat
