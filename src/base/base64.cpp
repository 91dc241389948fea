#include "base/base64.h"

#include <reprise_rust.h>

namespace reprise {

// Both functions make room first, so that nothing is thrown through the library.
std::string to_base64(std::string_view bytes) {
    std::string text;
    text.reserve((bytes.size() + 2) / 3 * 4);
    reprise_base64_encode(bytes.data(), bytes.size(), reprise_assign_to_string, &text);
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    const std::string_view unpadded = text.substr(0, text.find_last_not_of("= \t\n\f\r") + 1);
    std::string bytes;
    bytes.reserve(unpadded.size() * 3 / 4);
    if (!reprise_base64_decode(unpadded.data(), unpadded.size(), reprise_assign_to_string, &bytes)) return std::nullopt;
    return bytes;
}

}  // namespace reprise
