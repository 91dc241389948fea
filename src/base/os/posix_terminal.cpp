#ifndef _WIN32

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <tuple>

#include "base/os.h"
#include "base/terminal.h"

namespace reprise::os {

std::size_t terminal_columns() {
    constexpr std::size_t kUsualColumns = 80;  // A serial line does not know its width.
    if (isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb") return 0;
    if (const pid_t foreground = tcgetpgrp(STDERR_FILENO); foreground > 0 && foreground != getpgrp()) return 0;
    winsize size{};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualColumns;
}

void rewrite_terminal_line(std::string_view text) {
    const std::string bytes = std::string("\r").append(text).append("\x1b[K");
    std::ignore = std::fwrite(bytes.data(), 1, bytes.size(), stderr);
}

}  // namespace reprise::os

#endif
