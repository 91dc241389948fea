#include "chat/harmony_header.h"

#include <algorithm>

#include "base/text.h"

namespace reprise::chat {
namespace {

constexpr std::string_view kConstrain = "<|constrain|>";
constexpr std::string_view kTo = "to=";
constexpr std::size_t kLongestLabel = 24;
constexpr std::size_t kLongestRecipient = 256;

Match match_any(std::initializer_list<std::string_view> markers, std::string_view text, Flow flow) {
    for (const std::string_view marker : markers) {
        if (const Fit fit = fit_exactly(marker, text, flow); fit != Fit::no) return {.fit = fit, .size = marker.size()};
    }
    return {};
}

// A role, a channel or a type of content. Models invent some, so any word counts that more of a header follows.
Match match_label(std::string_view text, Flow flow, bool is_expected) {
    const std::string_view room = text.substr(0, kLongestLabel);
    const auto in_label = [](char c) { return is_letter_or_digit(c) || c == '_' || c == '?'; };
    const std::size_t size = std::ranges::find_if_not(room, in_label) - room.begin();
    if (size == 0 || size == kLongestLabel) return {};
    const Fit sequel =
        match_any({kHarmonyChannel, kHarmonyMessage, kConstrain, kTo}, trim_left(text.substr(size)), flow).fit;
    if (sequel != Fit::no) return {.fit = sequel, .size = size};
    return is_expected ? match_any({"analysis", "commentary", "final", "json", "assistant"}, text, flow) : Match();
}

Match match_recipient(std::string_view text, Flow flow) {
    if (const Fit fit = fit_exactly(kTo, text, flow); fit != Fit::yes) return {.fit = fit};
    const std::string_view room = text.substr(0, kLongestRecipient);
    const std::size_t end = room.find_first_of(" \n<{");
    if (end == std::string_view::npos && room.size() < kLongestRecipient && flow == Flow::open)
        return {.fit = Fit::maybe};
    return {.fit = Fit::yes, .size = std::min(end, room.size())};
}

}  // namespace

std::string_view HarmonyHeader::tool() const {
    constexpr std::string_view kNamespace = "functions.";
    return recipient.substr(recipient.starts_with(kNamespace) ? kNamespace.size() : 0);
}

HarmonyHeader read_harmony_header(std::string_view text, Flow flow) {
    // A header that a limit has cut off does not come out as text.
    if (flow == Flow::cut_off && contains(text, "<|")) flow = Flow::open;
    HarmonyHeader header;
    for (std::string_view last; last != kHarmonyMessage;) {
        const std::string_view rest = trim_left(text.substr(header.size));
        const bool awaits_channel = last == kHarmonyChannel;
        Match word = awaits_channel ? match_any({"analysis", "commentary", "final"}, rest, flow) : Match();
        if (word.fit == Fit::no)
            word = match_any({kHarmonyStart, kHarmonyChannel, kHarmonyMessage, kConstrain, "<|end|>"}, rest, flow);
        if (word.fit == Fit::no) word = match_recipient(rest, flow);
        if (word.fit == Fit::no) word = match_label(rest, flow, last.starts_with("<|") || !header.recipient.empty());
        if (word.fit == Fit::maybe) return header;
        if (word.fit == Fit::no) break;
        last = rest.substr(0, word.size);
        header.size = text.size() - rest.size() + word.size;
        if (last.starts_with(kTo)) header.recipient = last.substr(kTo.size());
        if (awaits_channel || last == "analysis") header.is_analysis = last == "analysis";
    }
    header.is_whole = true;
    return header;
}

}  // namespace reprise::chat
