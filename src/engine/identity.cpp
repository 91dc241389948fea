#include "engine/identity.h"

#include <fmt/format.h>
#include <llama.h>

#include <fstream>

#include "base/digest.h"
#include "base/gguf_name.h"
#include "base/os.h"
#include "base/text.h"
#include "engine/context_handle.h"

namespace reprise::engine {
namespace {

constexpr std::string_view kFileLabel = "file: ";
constexpr std::string_view kStampLabel = "weights: ";

// A file's stamp also hashes some of its content, because some file systems have unreliable times.
Digest sampled_blocks(const std::filesystem::path& path, std::size_t size) {
    constexpr std::size_t kBlocks = 16;
    std::string block(std::min<std::size_t>(size, 4096), '\0');
    std::ifstream file(path, std::ios::binary);
    Hasher hasher;
    for (std::size_t i = 0; i < kBlocks; ++i) {
        file.seekg(static_cast<std::streamoff>((size - block.size()) * i / (kBlocks - 1)));
        file.read(block.data(), std::ssize(block));
        hasher.add(block);
    }
    return hasher.digest();
}

std::string stamp_of(const std::vector<std::filesystem::path>& files) {
    Digest stamp = digest_of({});
    for (const std::filesystem::path& file : files) {
        const os::FileStatus status = os::status_of(file).value_or(os::FileStatus());
        stamp = digest_of({stamp, file.string(),
                           fmt::format("{} {} {}", status.bytes, status.modified_ns, status.changed_ns),
                           status.bytes > 0 ? sampled_blocks(file, status.bytes) : ""});
    }
    return short_name(stamp);
}

std::string describe_overrides(const ModelSettings& settings) {
    std::string text;
    for (const auto& [key, value] : settings.metadata) {
        const std::string shown = std::visit([](const auto& held) { return fmt::to_string(held); }, value);
        text += fmt::format("override: {:?} is {:?}, type {}\n", key, shown, value.index());
    }
    return text;
}

}  // namespace

Weights Weights::of(const std::filesystem::path& model) {
    // The engine takes a split model only by its first part.
    const std::string path = model.string();
    const std::vector<std::string> parts = GgufName(path).part == 1 ? parts_of(path) : std::vector{path};
    Weights weights{.files = {parts.begin(), parts.end()}};
    std::error_code left_to_the_loader;
    for (std::filesystem::path& file : weights.files) file = std::filesystem::canonical(file, left_to_the_loader);
    weights.stamp = stamp_of(weights.files);
    return weights;
}

Weights Weights::named_in(const std::string& identity) {
    Weights weights;
    for (const std::string& line : split(identity, '\n')) {
        if (line.starts_with(kFileLabel)) weights.files.emplace_back(line.substr(kFileLabel.size()));
        if (line.starts_with(kStampLabel)) weights.stamp = line.substr(kStampLabel.size());
    }
    return weights;
}

bool Weights::unchanged() const { return stamp == stamp_of(files); }

std::string Weights::sampled_content() const {
    Digest content;
    for (const std::filesystem::path& file : files) {
        const std::size_t bytes = os::status_of(file).value_or(os::FileStatus()).bytes;
        content = digest_of({content, std::to_string(bytes), sampled_blocks(file, bytes)});
    }
    return content;
}

// Any new setting that changes what the layers compute needs a line here, which is left out when it is unused.
Identity Identity::of(const Weights& weights, const Model& model, const ContextSettings& settings, int context_size) {
    const llama_context_params params = context_params(settings);
    std::string text = fmt::format("model: {}\n", model.facts().description);
    for (const std::filesystem::path& file : weights.files) text += fmt::format("{}{}\n", kFileLabel, file.string());
    text += fmt::format("{}{}\n", kStampLabel, weights.stamp);
    text += fmt::format("engine: llama.cpp {}, ggml {} ({})\n", llama_version(), ggml_version(), ggml_commit());
    text += fmt::format("cache: keys {}, values {}, flash attention {}\n", ggml_type_name(params.type_k),
                        ggml_type_name(params.type_v),
                        params.flash_attn_type == LLAMA_FLASH_ATTN_TYPE_DISABLED ? "off" : "allowed");
    if (const std::string value = os::environment("LLAMA_ATTN_ROT_DISABLE"); !value.empty())
        text += fmt::format("rotation of quantized rows disabled: {}\n", value);
    text += fmt::format("rope: scaling {}, base {}, scale {}, long factors {}\n",
                        static_cast<int>(params.rope_scaling_type), params.rope_freq_base, params.rope_freq_scale,
                        context_size > model.long_rope_length().value_or(context_size));
    text += fmt::format("yarn: mix {}, magnitude {}, fast {}, slow {}, original context {}\n", params.yarn_ext_factor,
                        params.yarn_attn_factor, params.yarn_beta_fast, params.yarn_beta_slow, params.yarn_orig_ctx);
    if (runs_alone(model, settings)) text += "sequences: one\n";
    return {.weights = weights, .text = text + describe_overrides(model.settings()) + model.adapters().identity};
}

}  // namespace reprise::engine
