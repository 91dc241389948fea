#include "serving/prompt_log.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <fstream>

#include "base/errors.h"

namespace reprise::serving {

PromptLog::PromptLog(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::error_code error;
    if (enabled()) std::filesystem::create_directories(folder_, error);
    if (error)
        throw InvalidInput(fmt::format("--log-prompts-dir: cannot create {}: {}", folder_.string(), error.message()));
}

void PromptLog::write(std::string_view prompt) {
    const auto now =
        std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch());
    const std::filesystem::path path = folder_ / fmt::format("{}-{:06}.txt", now.count(), ++written_);
    if (!(std::ofstream(path, std::ios::binary) << prompt << std::flush))
        spdlog::warn("cannot write {}", path.string());
}

}  // namespace reprise::serving
