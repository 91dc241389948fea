// Passes the log of llama, ggml and mtmd on to reprise's. Their warnings and errors keep their level. The rest, which
// may quote a prompt, is for debugging.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace reprise::engine {

void take_over_log();

// What becomes of the engine's last words before it aborts.
void log_abort(const char* message);

// Why the engine's last call on this thread failed, as one line. Empty if it did not say. It is given only once.
std::string take_complaint();

// A warning is logged once, although each context repeats it. After this call, it is news again.
void forget_warnings();

enum class LogMode : std::uint8_t {
    plain,
    dry_run,  // Nothing is a warning or an error, because reprise only tries something out.
    attempt,  // Errors wait to become one complaint. If nobody takes it, they are logged at the end.
};

// Sets the mode of the calling thread while it lives.
class LogScope {
public:
    explicit LogScope(LogMode mode);
    LogScope(const LogScope&) = delete;
    LogScope& operator=(const LogScope&) = delete;
    ~LogScope();

private:
    LogMode outer_;
};

// Runs `work`, and returns what the engine logged on this thread meanwhile, at any level.
std::vector<std::string> transcript_of(const std::function<void()>& work);

}  // namespace reprise::engine
