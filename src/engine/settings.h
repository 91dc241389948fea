#pragma once

#include <bitset>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace reprise::engine {

struct TensorOverride {
    std::string pattern;      // A regular expression over tensor names.
    std::string buffer_type;  // "CPU", "CUDA0", ...
};

// Which draft heads to load. The engine aborts on an MTP head of an architecture that it has no graph for.
enum class Heads : std::uint8_t { none, tested, any };

enum class SplitMode : std::uint8_t { none, layer, row, tensor };

struct DeviceSettings {
    std::optional<std::vector<std::string>> names;  // Unset: every GPU.
    SplitMode split_mode = SplitMode::layer;
    std::vector<float> shares;  // Empty: split by free memory.
    int main = 0;
};

enum class Numa : std::uint8_t { off, distribute, isolate, numactl };

struct LoadSettings {
    std::optional<bool> maps;  // Unset: mmap where the devices allow it.
    bool locks = false;
    bool direct = false;
    std::optional<bool> lazy;  // Unset: only very large tensors load lazily.
    bool repacks = true;
    bool uses_host_buffers = true;
    bool checks_tensors = false;
    Numa numa = Numa::off;  // The first model that asks decides for the process.
};

struct ScaledFile {
    std::filesystem::path path;
    float scale = 1;
};

struct AdapterSettings {
    std::vector<ScaledFile> loras;
    std::vector<ScaledFile> control_vectors;
    int first_layer = 0;  // The range of layers that the control vectors steer. Zero: no bound.
    int last_layer = 0;
};

using MetadataValue = std::variant<std::int64_t, double, bool, std::string>;
inline constexpr std::size_t kLongestOverride = 127;  // libllama's limit for a key or a string value.

inline constexpr int kFittedLayers = -1;
inline constexpr int kAllLayers = -2;

struct ModelSettings {
    std::filesystem::path path;
    int gpu_layers = kFittedLayers;  // The engine takes any negative number for all.
    int cpu_expert_layers = 0;
    std::vector<TensorOverride> overrides;
    Heads heads = Heads::none;
    bool cpu_experts = false;  // Keeps the experts of all layers on the CPU.
    int cpu_dense_layers = 0;  // How many layers keep their feed-forward weights on the CPU.
    DeviceSettings devices;
    LoadSettings load;
    AdapterSettings adapters;
    std::map<std::string, MetadataValue> metadata;  // Overrides the file's metadata.
    bool is_dry = false;                            // Reads no weights: such a model can only be measured.
    // The file of a draft head, which takes the place of a built-in one. It is loaded `beside` the model.
    std::shared_ptr<const ModelSettings> head_file;

    // These settings for a drafter that is loaded as `model` is, and on its devices unless it has its own.
    ModelSettings beside(const ModelSettings& model) const {
        ModelSettings own = *this;
        own.load = model.load;
        own.is_dry = model.is_dry;
        if (!own.devices.names) own.devices = model.devices;
        return own;
    }
};

enum class RopeScaling : std::uint8_t { none, linear, yarn };

// Unset values come from the model.
struct RopeSettings {
    std::optional<RopeScaling> scaling;
    std::optional<float> base;
    std::optional<float> scale;  // Scales the frequencies: the inverse of the context's growth.
    std::optional<float> yarn_mix;
    std::optional<float> yarn_magnitude;
    std::optional<float> yarn_fast;
    std::optional<float> yarn_slow;
    int yarn_original_context = 0;
};

using CpuMask = std::bitset<512>;

struct ThreadPlacement {
    CpuMask cpus;  // Empty: any CPU.
    std::optional<bool> strict;
    std::optional<int> priority;  // From -1 to 3.
    std::optional<int> poll;      // From 0 to 100.

    bool operator==(const ThreadPlacement&) const = default;
};

enum class FlashAttention : std::uint8_t { automatic, off, on };

// How the tokens of a text make one embedding. With `rank`, the model's classifier turns that into scores.
enum class Pooling : std::int8_t { automatic = -1, none, mean, first, last, rank };

// A size that a context has for as long as that is enough. The memory that this saves goes to the cache of experts.
struct ContextStage {
    int size = 0;
    std::size_t expert_cache_bytes = 0;
};

struct ContextSettings {
    int size = 0;  // Zero: the length that the model was trained for.
    int batch = 2048;
    int micro_batch = 512;
    int sequences = 4;
    int threads = 0;        // Zero: one per core.
    int batch_threads = 0;  // Zero: as `threads`.
    FlashAttention flash_attention = FlashAttention::automatic;
    std::string key_type = "f16";
    std::string value_type = "f16";
    RopeSettings rope;
    ThreadPlacement placement;
    ThreadPlacement batch_placement;  // Its unset fields follow `placement`.
    bool offloads_state = true;
    bool offloads_operations = true;
    int offload_batch = 0;  // The fewest tokens for which a GPU uploads weights. Zero: as its back end decides.
    std::size_t expert_cache_bytes = 0;
    std::vector<ContextStage> stages;  // They are smaller than `size`, and the smallest is first.
    int extra_spares = 0;              // Spare sequences beyond the first. Each can hold a checkpoint on the device.

    bool head = false;               // Whether to run the model's draft head too.
    int verify_size = 0;             // The most tokens, drafts included, in a verification batch.
    int rollback = 0;                // Earlier recurrent states to keep for each sequence, where the engine can.
    bool backups = false;            // Gives each sequence a backup sequence, so that all can be on trial at once.
    std::optional<Pooling> pooling;  // Only for a context that gives embeddings.
    int longest_draft = 63;          // A head that drafts whole blocks makes none longer.
    // The types of the KV cache of a head from a file of its own. Unset: as the model's.
    std::optional<std::string> head_key_type;
    std::optional<std::string> head_value_type;
};

}  // namespace reprise::engine
