#include "chat/markup.h"

#include <regex>

#include "base/text.h"

namespace reprise::chat {

std::vector<std::string> pieces_of(std::string_view markup) {
    static const std::regex kTag(R"(<[^<>]*>?|\[/?[A-Z_]+\])");
    using Pieces = std::regex_token_iterator<std::string_view::const_iterator>;
    std::vector<std::string> pieces;
    for (Pieces piece(markup.begin(), markup.end(), kTag, {-1, 0}); piece != Pieces(); ++piece) {
        if (const std::string text = piece->str(); !trim(text).empty()) pieces.emplace_back(trim(text));
    }
    return pieces;
}

bool is_tag(std::string_view piece) {
    return piece.starts_with('<') || (piece.size() > 2 && piece.starts_with('[') && piece.ends_with(']'));
}

std::vector<std::string> tags_in(std::string_view markup) {
    std::vector<std::string> tags = pieces_of(markup);
    std::erase_if(tags, std::not_fn(is_tag));
    return tags;
}

std::vector<std::string> ends_from_each_tag(std::string_view markup) {
    std::vector<std::string> ends;
    for (std::size_t tag = markup.find('<'); tag != std::string_view::npos; tag = markup.find('<', tag + 1))
        ends.emplace_back(markup.substr(tag));
    return ends;
}

}  // namespace reprise::chat
