#include "base/numbers.h"

#include <cerrno>
#include <cstdlib>
#include <string>

namespace reprise {

// The program never leaves the C locale. strtod also takes blanks, a plus sign and hexadecimal, which are refused here.
template <>
std::optional<double> as_number<double>(std::string_view text) {
    if (text.empty() || text.starts_with('+') || text.find_first_of(" \t\n\v\f\rxX") != std::string_view::npos)
        return std::nullopt;
    const std::string terminated(text);
    char* end = nullptr;
    errno = 0;
    const double number = std::strtod(terminated.c_str(), &end);
    if (errno == ERANGE || end != terminated.data() + terminated.size()) return std::nullopt;
    return number;
}

}  // namespace reprise
