#include "prompt/image_tokens.h"

#include "base/errors.h"

namespace reprise::prompt {

void fix_image_tokens(RenderedPrompt& rendered, const chat::Images& images) {
    if (images.empty()) return;
    const std::string_view text = rendered.text;
    int pinned = 0;
    for (std::size_t at = 0; (at = text.find(chat::kImageMarkStart, at)) != std::string_view::npos; ++at) {
        const auto image = images.find(text.substr(at, chat::kImageMarkSize));
        const std::size_t end = at + chat::kImageMarkSize;
        const auto next = std::ranges::upper_bound(rendered.fixed, at, {}, &RenderedPrompt::FixedTokens::end);
        if (image == images.end() || (next != rendered.fixed.end() && next->start < end)) continue;
        if (++pinned > chat::kMaxImages) throw InvalidInput("the text repeats the mark of an image too often");
        rendered.fixed.insert(next, {.start = at, .end = end, .tokens = image->second->tokens});
        rendered.tiles.insert(image->second->tiles.begin(), image->second->tiles.end());
    }
}

}  // namespace reprise::prompt
