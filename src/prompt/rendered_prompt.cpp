#include "prompt/rendered_prompt.h"

namespace reprise::prompt {

void RenderedPrompt::replace(std::size_t start, std::size_t end, const std::string& other) {
    const auto move = [&](std::size_t place) {
        return place < end ? std::min(place, start) : place - end + start + other.size();
    };
    text.replace(start, end - start, other);
    std::ranges::transform(cuts, cuts.begin(), move);
    if (lasting) lasting = move(*lasting);
}

void RenderedPrompt::replace_end(std::size_t end, const RenderedPrompt& other, std::size_t start) {
    text.replace(end, std::string::npos, other.text, start);
    std::erase_if(cuts, [&](std::size_t cut) { return cut > end; });
    std::erase_if(fixed, [&](const FixedTokens& fix) { return fix.end > end; });
    for (const std::size_t cut : other.cuts) {
        if (cut > start) cuts.push_back(cut - start + end);
    }
    for (const FixedTokens& fix : other.fixed) {
        if (fix.start >= start) fixed.push_back({fix.start - start + end, fix.end - start + end, fix.tokens});
    }
    tiles.insert(other.tiles.begin(), other.tiles.end());
    lasting.reset();
}

}  // namespace reprise::prompt
