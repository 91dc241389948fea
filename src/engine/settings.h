#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace reprise::engine {

struct TensorOverride {
    std::string pattern;      // A regular expression over tensor names.
    std::string buffer_type;  // "CPU", "CUDA0", ...
};

// Which MTP heads to load. The engine aborts on one of an architecture that it has no graph for.
enum class Heads : std::uint8_t { none, tested, any };

struct ModelSettings {
    std::filesystem::path path;
    int gpu_layers = -1;  // Negative: all.
    int cpu_expert_layers = 0;
    std::vector<TensorOverride> overrides;
    Heads heads = Heads::none;
};

enum class FlashAttention : std::uint8_t { automatic, off, on };

// How the tokens of a text make one embedding.
enum class Pooling : std::int8_t { automatic = -1, none, mean, first, last };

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

    bool head = false;               // Whether to run the model's MTP head too.
    int verify_size = 0;             // The most tokens, drafts included, in a call that verifies.
    int rollback = 0;                // Earlier recurrent states to keep for each sequence, where the engine can.
    bool backups = false;            // Whether all sequences can be on trial at once. It takes twice the sequences.
    std::optional<Pooling> pooling;  // Only for a context that gives embeddings.
};

}  // namespace reprise::engine
