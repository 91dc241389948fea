// What the readers of a call's arguments have in common.
#pragma once

#include <cstdint>
#include <string>

namespace reprise::chat {

enum class Reading : std::uint8_t { open, done, garbled };

// The arguments of one call, as far as they have been read.
struct CallArguments {
    std::string json;
    bool is_repaired = false;  // A marker was missing or doubled.
    bool repeats_key = false;
    bool may_hide_key = false;  // A value looks as if it had swallowed another argument.
};

}  // namespace reprise::chat
