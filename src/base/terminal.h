// The terminal that standard error may lead to.
#pragma once

#include <cstddef>
#include <string_view>

namespace reprise::os {

// Zero if there is no terminal to draw on: a file, a pipe, TERM=dumb, or a job in the background.
std::size_t terminal_columns();

// Replaces the line that the cursor is in. The text must be narrower than the terminal.
void rewrite_terminal_line(std::string_view text);

}  // namespace reprise::os
