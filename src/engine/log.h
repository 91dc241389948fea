// Forwards the log of libllama, ggml and libmtmd to reprise's. Warnings and errors keep their level. The rest, which
// may quote a prompt, is logged at debug level.
#pragma once

#include <cstdint>
#include <string>

namespace reprise::engine {

void take_over_log();

// Logs and flushes the message of a failed assertion, before ggml aborts.
void log_abort(const char* message);

// Returns and clears the errors that the engine logged on this thread, as one line. Empty if there were none.
std::string take_complaint();

// A warning is logged only once, although each context repeats it. This call lets all be logged again.
void forget_warnings();

enum class LogMode : std::uint8_t {
    plain,
    dry_run,  // Everything is logged at debug level, because a failure is expected and harmless.
    attempt,  // Errors are held for take_complaint(). Any that are left are logged when the scope ends.
};

// Sets the calling thread's mode until the end of the scope.
class LogScope {
public:
    explicit LogScope(LogMode mode);
    LogScope(const LogScope&) = delete;
    LogScope& operator=(const LogScope&) = delete;
    ~LogScope();

private:
    LogMode outer_;
};

}  // namespace reprise::engine
