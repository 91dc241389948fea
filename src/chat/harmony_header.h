#pragma once

#include <string_view>

#include "chat/pattern.h"

namespace reprise::chat {

inline constexpr std::string_view kHarmonyStart = "<|start|>";
inline constexpr std::string_view kHarmonyChannel = "<|channel|>";
inline constexpr std::string_view kHarmonyMessage = "<|message|>";

// What precedes each part of a reply in gpt-oss's format.
struct HarmonyHeader {
    bool is_whole = false;  // Otherwise more text is needed.
    std::size_t size = 0;
    bool is_analysis = false;
    std::string_view recipient;  // As it is written, or empty.

    // The recipient without its namespace.
    std::string_view tool() const;
};

// Reads the header at the start of `text`. One that lacks its last marker ends before the first word that cannot be
// part of it.
HarmonyHeader read_harmony_header(std::string_view text, Flow flow);

}  // namespace reprise::chat
