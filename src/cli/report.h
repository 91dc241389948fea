#pragma once

#include <fmt/ostream.h>

#include <ostream>
#include <string_view>

namespace reprise::cli {

// Prints one line of the report of `doctor`, `plan` or `tune`.
inline void print_line(std::ostream& out, std::string_view label, std::string_view text) {
    fmt::print(out, "{:<10} {}\n", label, text);
    out.flush();  // If the engine crashes, the report shows how far it came.
}

}  // namespace reprise::cli
