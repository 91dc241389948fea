#include "engine/loading.h"

#include <fmt/ranges.h>
#include <llama-cpp.h>
#include <spdlog/spdlog.h>

#include <mutex>

#include "base/errors.h"
#include "base/text.h"
#include "engine/assertions.h"
#include "engine/devices.h"
#include "engine/log.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

constexpr const char* kExperts = R"(\.ffn_(up|down|gate|gate_up)_(ch)?exps)";

ggml_backend_buffer_type_t buffer_type_named(const std::string& name) {
    std::vector<std::string> known;
    for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(ggml_backend_dev_get(i));
        if (known.emplace_back(ggml_backend_buft_name(type)) == name) return type;
    }
    throw InvalidInput(fmt::format("-ot, --override-tensor: unknown buffer type '{}'; this machine has {}", name,
                                   fmt::join(known, ", ")));
}

// The first override that matches a tensor wins.
std::vector<TensorOverride> all_overrides(const ModelSettings& settings) {
    std::vector<TensorOverride> overrides = settings.overrides;
    if (settings.cpu_experts) overrides.push_back({kExperts, "CPU"});
    for (int layer = 0; layer < settings.cpu_expert_layers; ++layer) overrides.push_back(experts_on_cpu(layer));
    for (int layer = 0; layer < settings.cpu_dense_layers; ++layer) overrides.push_back(feed_forward_on_cpu(layer));
    return overrides;
}

// The engine's tables end with an empty entry. This one points into `overrides`.
std::vector<llama_model_tensor_buft_override> tensor_table(const std::vector<TensorOverride>& overrides) {
    std::vector<llama_model_tensor_buft_override> table;
    table.reserve(overrides.size() + 1);
    for (const auto& [pattern, type] : overrides) table.push_back({pattern.c_str(), buffer_type_named(type)});
    table.emplace_back();
    return table;
}

std::vector<ggml_backend_dev_t> device_table(const DeviceSettings& devices) {
    std::vector<ggml_backend_dev_t> table;
    for (const std::string& name : devices.names.value_or(std::vector<std::string>()))
        table.push_back(ggml_backend_dev_by_name(gpu_named(name).name.c_str()));
    table.emplace_back();
    return table;
}

std::vector<llama_model_kv_override> metadata_table(const std::map<std::string, MetadataValue>& metadata) {
    std::vector<llama_model_kv_override> table;
    for (const auto& [key, value] : metadata) {
        llama_model_kv_override& entry = table.emplace_back();
        key.copy(entry.key, kLongestOverride);
        if (const auto* whole = std::get_if<std::int64_t>(&value)) {
            entry.tag = LLAMA_KV_OVERRIDE_TYPE_INT;
            entry.val_i64 = *whole;
        } else if (const auto* real = std::get_if<double>(&value)) {
            entry.tag = LLAMA_KV_OVERRIDE_TYPE_FLOAT;
            entry.val_f64 = *real;
        } else if (const auto* truth = std::get_if<bool>(&value)) {
            entry.tag = LLAMA_KV_OVERRIDE_TYPE_BOOL;
            entry.val_bool = *truth;
        } else {
            entry.tag = LLAMA_KV_OVERRIDE_TYPE_STR;
            entry.val_str[std::get<std::string>(value).copy(entry.val_str, kLongestOverride)] = '\0';
        }
    }
    table.emplace_back();
    return table;
}

llama_load_mode load_mode(const LoadSettings& load) {
    if (load.locks)
        return load.maps.value_or(true) && !load.direct ? LLAMA_LOAD_MODE_MMAP_MLOCK : LLAMA_LOAD_MODE_MLOCK;
    if (load.direct) return LLAMA_LOAD_MODE_DIRECT_IO;
    if (!load.maps) return LLAMA_LOAD_MODE_AUTO;
    return *load.maps ? LLAMA_LOAD_MODE_MMAP : LLAMA_LOAD_MODE_NONE;
}

llama_model_params plain_params(const ModelSettings& settings) {
    static_assert(static_cast<int>(SplitMode::none) == LLAMA_SPLIT_MODE_NONE &&
                  static_cast<int>(SplitMode::tensor) == LLAMA_SPLIT_MODE_TENSOR);
    const LoadSettings& load = settings.load;
    llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = settings.gpu_layers;
    params.split_mode = static_cast<llama_split_mode>(settings.devices.split_mode);
    params.main_gpu = settings.devices.main;
    params.load_mode = settings.is_dry ? LLAMA_LOAD_MODE_NONE : load_mode(load);
    if (load.lazy) params.lazy_mode = *load.lazy ? LLAMA_LAZY_MODE_ON : LLAMA_LAZY_MODE_OFF;
    params.check_tensors = load.checks_tensors;
    params.use_extra_bufts = load.repacks;
    params.no_host = !load.uses_host_buffers;
    params.no_alloc = settings.is_dry;
    return params;
}

void start_numa(Numa numa) {
    static_assert(static_cast<int>(Numa::distribute) == GGML_NUMA_STRATEGY_DISTRIBUTE &&
                  static_cast<int>(Numa::numactl) == GGML_NUMA_STRATEGY_NUMACTL);
    static std::once_flag once;
    if (numa != Numa::off) std::call_once(once, [&] { llama_numa_init(static_cast<ggml_numa_strategy>(numa)); });
}

// ggml's AMX matmuls give a model with recurrent layers wrong logits when a micro-batch has several sequences. AMX is
// one of the extra buffer types, which libllama can only turn off together.
bool suffers_from_amx(const ModelSettings& settings) {
    if (!settings.load.repacks || !contains(describe_cpu_features(), "AMX")) return false;
    llama_model_params params = llama_model_default_params();
    params.vocab_only = true;
    const LogScope scope(LogMode::dry_run);
    const ThrowingAssertions guard;
    const llama_model_ptr model(llama_model_load_from_file(settings.path.string().c_str(), params));
    return model && (llama_model_is_recurrent(model.get()) || llama_model_is_hybrid(model.get()));
}

// Without this warning, libllama would silently compute on the CPU.
void warn_of_missing_gpu(const ModelSettings& settings) {
    if ((settings.gpu_layers > 0 || settings.gpu_layers == kAllLayers) && gpus().empty()) {
        spdlog::warn("-ngl, --gpu-layers: no usable GPU was found, so {} runs on the CPU (see docs/devices.md)",
                     settings.path.filename().string());
    }
}

}  // namespace

TensorOverride experts_on_cpu(int layer) { return {fmt::format(R"(blk\.{}{})", layer, kExperts), "CPU"}; }

TensorOverride feed_forward_on_cpu(int layer) {
    return {fmt::format(R"(blk\.{}\.ffn_(up|down|gate)\.)", layer), "CPU"};
}

std::vector<float> share_table(std::vector<float> shares) {
    if (shares.size() > llama_max_devices())
        throw InvalidInput(fmt::format("-ts, --tensor-split: the engine takes at most {} GPUs", llama_max_devices()));
    shares.resize(llama_max_devices());
    return shares;
}

llama_model* load_weights(const ModelSettings& settings, const std::vector<float>& shares, bool with_head) {
    const std::string failure = fmt::format("cannot load the model {}", settings.path.string());
    if (!std::filesystem::is_regular_file(settings.path)) throw InvalidInput(failure + ": no such file");
    start_numa(settings.load.numa);

    const std::vector<TensorOverride> overrides = all_overrides(settings);
    const auto tensors = tensor_table(overrides);
    const auto metadata = metadata_table(settings.metadata);
    std::vector<ggml_backend_dev_t> devices = device_table(settings.devices);

    llama_model_params params = plain_params(settings);
    params.devices = settings.devices.names ? devices.data() : nullptr;
    params.tensor_split = shares.data();
    params.tensor_buft_overrides = tensors.data();
    params.kv_overrides = metadata.data();
    params.load_mtp = with_head;
    if (suffers_from_amx(settings)) params.use_extra_bufts = false;
    if (!settings.is_dry) {
        forget_warnings();
        warn_of_missing_gpu(settings);
    }
    const LogScope scope(settings.is_dry ? LogMode::dry_run : LogMode::attempt);
    const ThrowingAssertions guard;
    llama_model* model = llama_model_load_from_file(settings.path.string().c_str(), params);
    if (model == nullptr) throw Error(failure);
    return model;
}

}  // namespace reprise::engine
