#include "base/log_text.h"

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

}  // namespace reprise
