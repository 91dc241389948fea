#include "engine/devices.h"

#include <fmt/ranges.h>
#include <ggml-backend.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/text.h"
#include "engine/runtime.h"

namespace reprise::engine {

std::vector<Device> gpus() {
    start();
    std::vector<Device> all;
    for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_props device{};
        ggml_backend_dev_t handle = ggml_backend_dev_get(i);
        ggml_backend_dev_get_props(handle, &device);
        if (device.type != GGML_BACKEND_DEVICE_TYPE_GPU && device.type != GGML_BACKEND_DEVICE_TYPE_IGPU) continue;
        const std::string_view backend = ggml_backend_reg_name(ggml_backend_dev_backend_reg(handle));
        const bool is_integrated = device.type == GGML_BACKEND_DEVICE_TYPE_IGPU;
        all.push_back({.name = device.name,
                       .description = std::string(trim_right(device.description)),
                       .total = device.memory_total,
                       .free = device.memory_free,
                       .is_integrated = is_integrated,
                       .is_remote = backend == "RPC",
                       .shares_ram = is_integrated || backend == "MTL",
                       .skips_masked_cells = backend == "Vulkan"});
    }
    return all;
}

Device gpu_named(const std::string& name) {
    std::vector<std::string> known = {"none"};
    for (const Device& gpu : gpus()) {
        // The engine's look-up takes any letter case.
        if (ggml_backend_dev_by_name(gpu.name.c_str()) == ggml_backend_dev_by_name(name.c_str())) return gpu;
        known.push_back(gpu.name);
    }
    throw InvalidInput(fmt::format("-dev, --device or --device-draft: unknown GPU '{}'; the choices here are: {}", name,
                                   fmt::join(known, ", ")));
}

std::vector<Device> gpus_for(const ModelSettings& settings) {
    const DeviceSettings& devices = settings.devices;
    std::vector<Device> chosen;
    if (devices.names) {
        for (const std::string& name : *devices.names) chosen.push_back(gpu_named(name));
    } else {
        chosen = gpus();
        // The engine puts remote devices first, and takes an integrated GPU only where this machine has no other.
        std::ranges::stable_partition(chosen, &Device::is_remote);
        if (!std::ranges::all_of(chosen, [](const Device& gpu) { return gpu.is_integrated || gpu.is_remote; }))
            std::erase_if(chosen, [](const Device& gpu) { return gpu.is_integrated; });
    }
    if (settings.gpu_layers == 0) return {};
    if (devices.split_mode != SplitMode::none) return chosen;
    if (devices.main < 0 || std::cmp_greater_equal(devices.main, chosen.size())) return {};
    return {chosen[devices.main]};
}

}  // namespace reprise::engine
