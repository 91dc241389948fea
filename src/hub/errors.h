#pragma once

#include <stdexcept>
#include <stop_token>

namespace reprise::hub {

class Failure : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// A transient failure: a retry may succeed.
class PassingFailure : public Failure {
public:
    using Failure::Failure;
};

class Stopped : public std::runtime_error {
public:
    Stopped() : std::runtime_error("the download was stopped, and the next start will resume it") {}
};

inline void throw_if_stopped(const std::stop_token& stop) {
    if (stop.stop_requested()) throw Stopped();
}

}  // namespace reprise::hub
