#include "base/base64.h"

#include <reprise_rust.h>

namespace reprise {
namespace {

// The string has room already, so that nothing is thrown through the library.
void append_to_string(void* target, const char* text, std::size_t size) {
    static_cast<std::string*>(target)->append(text, size);
}

}  // namespace

std::string to_base64(std::string_view bytes) {
    std::string text;
    text.reserve((bytes.size() + 2) / 3 * 4);
    reprise_base64_encode(bytes.data(), bytes.size(), append_to_string, &text);
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    const std::string_view unpadded = text.substr(0, text.find_last_not_of("= \t\n\f\r") + 1);
    std::string bytes;
    bytes.reserve(unpadded.size() * 3 / 4);
    if (!reprise_base64_decode(unpadded.data(), unpadded.size(), append_to_string, &bytes)) return std::nullopt;
    return bytes;
}

}  // namespace reprise
