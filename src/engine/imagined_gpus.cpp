#include "engine/imagined_gpus.h"

#include <deque>

#include "base/errors.h"
#include "engine/internals.h"
#include "engine/offloading.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

#ifdef REPRISE_GGML_INTERNALS

constexpr std::size_t kImaginedAlignment = 128;  // As CUDA's.

struct ImaginedGpu {
    std::string name;
    std::size_t free = 0;
    bool is_integrated = false;
    ggml_backend_device device{};
    ggml_backend_buffer_type memory{};
};

std::deque<ImaginedGpu>& imagined() {
    static std::deque<ImaginedGpu> gpus;
    return gpus;
}

ImaginedGpu& behind(ggml_backend_dev_t device) { return *static_cast<ImaginedGpu*>(device->context); }

// A buffer has addresses, as ggml's allocator needs, but no memory behind them.
ggml_backend_buffer_t imagine_buffer(ggml_backend_buffer_type_t type, std::size_t size) {
    ggml_backend_buffer_i buffer{};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing is ever read there.
    buffer.get_base = [](auto...) { return reinterpret_cast<void*>(kImaginedAlignment); };
    buffer.memset_tensor = [](auto...) {};
    buffer.set_tensor = [](auto...) {};
    buffer.clear = [](auto...) {};
    return ggml_backend_buffer_init(type, buffer, nullptr, size);
}

ggml_backend_buffer_type_i imagined_memory() {
    ggml_backend_buffer_type_i type{};
    type.get_name = [](ggml_backend_buffer_type_t self) { return behind(self->device).name.c_str(); };
    type.alloc_buffer = imagine_buffer;
    type.get_alignment = [](auto...) { return kImaginedAlignment; };
    return type;
}

ggml_backend_t imagine_backend(ggml_backend_dev_t device, const char* /*parameters*/) {
    static ggml_guid guid = {'i', 'm', 'a', 'g', 'i', 'n', 'e', 'd'};
    ggml_backend_i backend{};
    backend.get_name = [](ggml_backend_t self) { return behind(self->device).name.c_str(); };
    backend.free = [](ggml_backend_t self) { delete self; };
    backend.graph_compute = [](auto...) { return GGML_STATUS_FAILED; };
    return new ggml_backend{.guid = &guid, .iface = backend, .device = device, .context = nullptr};
}

ggml_backend_device_i imagined_device() {
    ggml_backend_device_i device{};
    device.get_name = [](ggml_backend_dev_t self) { return behind(self).name.c_str(); };
    device.get_description = [](auto...) { return "a card that is not there"; };
    device.get_memory = [](ggml_backend_dev_t self, std::size_t* free, std::size_t* total) {
        *free = *total = behind(self).free;
    };
    device.get_type = [](ggml_backend_dev_t self) {
        return behind(self).is_integrated ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
    };
    device.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props* props) {
        props->name = ggml_backend_dev_name(self);
        props->description = ggml_backend_dev_description(self);
        props->type = ggml_backend_dev_type(self);
        ggml_backend_dev_memory(self, &props->memory_free, &props->memory_total);
    };
    device.init_backend = imagine_backend;
    device.get_buffer_type = [](ggml_backend_dev_t self) { return &behind(self).memory; };
    device.supports_op = [](auto...) { return true; };
    device.supports_buft = [](ggml_backend_dev_t self, ggml_backend_buffer_type_t type) {
        return type == &behind(self).memory;
    };
    device.offload_op = [](ggml_backend_dev_t /*self*/, const ggml_tensor* operation) {
        return tokens_of(operation) >= kUsualOffloadBatch;
    };
    return device;
}

std::vector<std::string> register_imagined(const std::vector<std::size_t>& free_bytes, bool is_integrated) {
    static ggml_backend_reg backend{.api_version = GGML_BACKEND_API_VERSION, .iface = {}, .context = nullptr};
    backend.iface.get_name = [](auto...) { return "imagined"; };
    backend.iface.get_device_count = [](auto...) { return imagined().size(); };
    backend.iface.get_device = [](ggml_backend_reg_t /*self*/, std::size_t index) { return &imagined()[index].device; };
    std::vector<std::string> names;
    for (const std::size_t free : free_bytes) {
        ImaginedGpu& gpu = imagined().emplace_back();
        gpu = {.name = names.emplace_back("GPU" + std::to_string(names.size())),
               .free = free,
               .is_integrated = is_integrated,
               .device = {.iface = imagined_device(), .reg = &backend, .context = &gpu},
               .memory = {.iface = imagined_memory(), .device = &gpu.device, .context = nullptr}};
    }
    ggml_backend_register(&backend);
    return names;
}

#else

std::vector<std::string> register_imagined(const std::vector<std::size_t>& /*free_bytes*/, bool /*is_integrated*/) {
    return {};
}

#endif

}  // namespace

std::vector<std::string> imagine_gpus(const std::vector<std::size_t>& free_bytes, bool is_integrated) {
    start();
    if (!knows_ggml_internals())
        throw InvalidInput(
            "only a build with ggml's source can plan for a card that is not there (see docs/building.md)");
    return register_imagined(free_bytes, is_integrated);
}

}  // namespace reprise::engine
