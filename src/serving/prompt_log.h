#pragma once

#include <atomic>
#include <filesystem>
#include <string_view>

namespace reprise::serving {

// Writes each prompt to a file of its own. Thread-safe.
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

}  // namespace reprise::serving
