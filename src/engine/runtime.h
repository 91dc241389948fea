// The engine's process-wide state: its back ends and its log.
#pragma once

#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace reprise::engine {

// Loads the back ends and takes over the engine's log. Later calls do nothing.
void start();

std::string version();
// The versions of llama.cpp and ggml, and who built them for which processors.
std::string describe_build();
std::string describe_devices();
std::string describe_cpu();
std::string describe_cpu_features();

// Runs set-up work on a short-lived thread. OpenMP keeps a team for each live thread that has computed, and stops
// spinning once teams outnumber the cores: a leftover team would make the engine thread's sleep at every barrier.
template <class Work>
auto on_passing_thread(const Work& work) {
    return std::async(std::launch::async, work).get();
}

// Checks an invariant that only a bug in reprise can break.
inline void require(bool condition, const char* rule) {
    if (!condition) throw std::logic_error(rule);
}

// A failed engine call. The message ends with the reason that the engine logged on this thread.
class Error : public std::runtime_error {
public:
    explicit Error(std::string_view operation);
};

}  // namespace reprise::engine
