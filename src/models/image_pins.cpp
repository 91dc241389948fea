#include "models/image_pins.h"

#include "base/errors.h"

namespace reprise::models {

void pin_images(prompt::Draft& draft, const chat::Images& images) {
    if (images.empty()) return;
    const std::string_view text = draft.text;
    int pinned = 0;
    for (std::size_t at = 0; (at = text.find(chat::kImageMarkStart, at)) != std::string_view::npos; ++at) {
        const auto image = images.find(text.substr(at, chat::kImageMarkSize));
        const std::size_t end = at + chat::kImageMarkSize;
        const auto next = std::ranges::upper_bound(draft.pins, at, {}, &prompt::Draft::Pin::end);
        if (image == images.end() || (next != draft.pins.end() && next->start < end)) continue;
        if (++pinned > chat::kMostImages) throw InvalidInput("the text repeats the mark of an image too often");
        draft.pins.insert(next, {.start = at, .end = end, .tokens = image->second->tokens});
        draft.tiles.insert(image->second->tiles.begin(), image->second->tiles.end());
    }
}

}  // namespace reprise::models
