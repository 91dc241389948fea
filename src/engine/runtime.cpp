#include "engine/runtime.h"

#include <fmt/ranges.h>
#include <llama.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <utility>
#include <vector>

#include "base/os.h"
#include "base/text.h"

namespace reprise::engine {
namespace {

// The engine logs the cause first, then each caller's failure.
std::string& first_complaint() {
    thread_local std::string complaint;
    return complaint;
}

void take_log(ggml_log_level level, const char* text, void* /*unused*/) {
    const std::string_view line = trim_right(text);
    if (line.empty()) return;
    // These two say that a flag has had no effect.
    const bool is_notable = contains(line, "failed to mlock") || contains(line, "Bad metadata override");
    spdlog::log(is_notable ? spdlog::level::warn : spdlog::level::debug, "engine: {}", line);
    if (level == GGML_LOG_LEVEL_ERROR && first_complaint().empty()) first_complaint() = line;
}

std::string with_complaint(std::string_view operation) {
    std::string complaint = std::exchange(first_complaint(), {});
    std::ranges::replace(complaint, '\n', ' ');
    return complaint.empty() ? std::string(operation) : fmt::format("{}: {}", operation, complaint);
}

}  // namespace

void start() {
    static std::once_flag once;
    std::call_once(once, [] {
        llama_log_set(take_log, nullptr);
        std::string folder = os::environment("REPRISE_BACKEND_DIR");
        if (folder.empty() && std::filesystem::is_directory(REPRISE_BACKEND_DIR)) folder = REPRISE_BACKEND_DIR;
        // Given no folder, ggml looks in the one it was built for, and beside the program.
        ggml_backend_load_all_from_path(folder.empty() ? nullptr : folder.c_str());
        llama_backend_init();
        first_complaint().clear();  // A GPU back end without its driver is no failure.
    });
}

bool load_kernels() {
    start();
    static const bool kIsLoaded = ggml_backend_load("libreprise-kernels.so") != nullptr;
    first_complaint().clear();
    return kIsLoaded;
}

std::string version() { return llama_version(); }

std::string describe_devices() {
    std::vector<std::string> devices;
    for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_props device{};
        ggml_backend_dev_get_props(ggml_backend_dev_get(i), &device);
        devices.push_back(
            fmt::format("{} ({}, {} MiB)", device.name, trim_right(device.description), device.memory_total >> 20U));
    }
    return fmt::to_string(fmt::join(devices, ", "));
}

std::string describe_cpu_features() {
    ggml_backend_reg_t cpu = ggml_backend_reg_by_name("CPU");
    if (cpu == nullptr) return "no CPU back end";
    const auto features = reinterpret_cast<ggml_backend_get_features_t>(
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_get_features"));
    std::vector<std::string> names;
    for (const auto* feature = features(cpu); feature->name != nullptr; ++feature) names.emplace_back(feature->name);
    return fmt::to_string(fmt::join(names, " "));
}

Error::Error(std::string_view operation) : std::runtime_error(with_complaint(operation)) {}

}  // namespace reprise::engine
