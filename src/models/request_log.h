// What the server records of each request.
#pragma once

#include <atomic>
#include <filesystem>
#include <string>
#include <string_view>

#include "explain/explanation.h"
#include "scheduler/request.h"

namespace reprise::models {

// The request's log line. It holds no text of the user's.
std::string describe(const scheduler::Report& report);
// The line that follows it. Text is quoted and escaped.
std::string describe(std::uint64_t id, const explain::Explanation& explanation, bool with_text);

// Writes each prompt to a file of its own. Threads may share it.
class PromptLog {
public:
    // An empty path turns it off. Throws InvalidInput if the folder cannot be made.
    explicit PromptLog(std::filesystem::path folder);

    bool enabled() const { return !folder_.empty(); }
    void write(std::string_view prompt);

private:
    std::filesystem::path folder_;
    std::atomic<std::uint64_t> written_ = 0;
};

}  // namespace reprise::models
