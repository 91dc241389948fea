#pragma once

#include <stdexcept>

namespace reprise {

// The user's flag, file or request is at fault, and the message says how.
class InvalidInput : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace reprise
