#ifdef _WIN32

#include <windows.h>

#include <string>

#include "base/terminal.h"

namespace reprise::os {

// The window may be narrower than its buffer.
std::size_t terminal_columns() {
    CONSOLE_SCREEN_BUFFER_INFO console{};
    if (!GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &console)) return 0;
    return static_cast<std::size_t>(console.srWindow.Right - console.srWindow.Left + 1);
}

// A console prints escape sequences as text unless its mode is changed, and that would outlast the process.
void rewrite_terminal_line(std::string_view text) {
    HANDLE handle = GetStdHandle(STD_ERROR_HANDLE);
    const std::string bytes = std::string("\r").append(text);
    DWORD written = 0;
    CONSOLE_SCREEN_BUFFER_INFO console{};
    if (!WriteConsoleA(handle, bytes.data(), static_cast<DWORD>(bytes.size()), &written, nullptr) ||
        !GetConsoleScreenBufferInfo(handle, &console))
        return;
    const auto rest = static_cast<DWORD>(console.dwSize.X - console.dwCursorPosition.X);
    FillConsoleOutputCharacterA(handle, ' ', rest, console.dwCursorPosition, &written);
}

}  // namespace reprise::os

#endif
