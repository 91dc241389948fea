#include "engine/runtime.h"

#include <fmt/ranges.h>
#include <llama.h>

#include <mutex>
#include <vector>

#include "base/text.h"
#include "engine/assertions.h"
#include "engine/backends.h"
#include "engine/log.h"
#include "engine/offloading.h"

namespace reprise::engine {
namespace {

std::string with_complaint(std::string_view operation) {
    const std::string complaint = take_complaint();
    return complaint.empty() ? std::string(operation) : fmt::format("{}: {}", operation, complaint);
}

}  // namespace

void start() {
    static std::once_flag once;
    std::call_once(once, [] {
        take_over_log();
        ggml_set_abort_callback(on_failed_assertion);
        load_backends();
        watch_offloading();
        // Given no back end, this would search for some, in the current folder too.
        if (ggml_backend_reg_count() > 0) llama_backend_init();
        take_complaint();  // What a back end has logged is not the cause of the next failure.
    });
}

std::string version() { return llama_version(); }

std::string describe_build() {
    return fmt::format("llama.cpp {}, ggml {} ({}), {}", llama_version(), ggml_version(), ggml_commit(),
                       REPRISE_ENGINE_BUILD);
}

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

std::string describe_cpu() {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    return cpu == nullptr ? "" : ggml_backend_dev_description(cpu);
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
