#include "base/log_text.h"

#include <fmt/format.h>

#include <atomic>

namespace reprise {
namespace {

std::atomic<bool> text_is_allowed = false;

}  // namespace

void allow_text_in_log(bool is_allowed) { text_is_allowed = is_allowed; }

bool may_log_text() { return text_is_allowed; }

std::string_view loggable(std::string_view failure) {
    return may_log_text() ? failure : failure.substr(0, failure.find_first_of(":\n"));
}

std::string with_visible_controls(std::string_view text) {
    std::string shown;
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        shown += byte < ' ' && c != '\n' ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
    }
    return shown;
}

}  // namespace reprise
