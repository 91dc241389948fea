// What the engine keeps per process: its back ends and its log.
#pragma once

#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace reprise::engine {

// Loads the back ends and takes over the engine's log. Later calls do nothing.
void start();

// Has reprise's own CPU kernels compute for models that are loaded from now on. False if they are not built, or do not
// suit this processor or engine.
bool load_kernels();

std::string version();
std::string describe_devices();
std::string describe_cpu_features();

// For set-up that computes. OpenMP keeps a team for each living thread that has computed, and stops spinning once they
// outnumber the cores: a team left on the caller's thread would make the scheduler's sleep at every barrier.
template <class Work>
auto on_passing_thread(const Work& work) {
    return std::async(std::launch::async, work).get();
}

// For rules that only a fault of our own can break.
inline void require(bool condition, const char* rule) {
    if (!condition) throw std::logic_error(rule);
}

// A failed engine call. The message ends with the reason that the engine logged on this thread.
class Error : public std::runtime_error {
public:
    explicit Error(std::string_view operation);
};

}  // namespace reprise::engine
