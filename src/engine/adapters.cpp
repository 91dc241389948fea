#include "engine/adapters.h"

#include <fmt/format.h>
#include <ggml-cpp.h>
#include <llama.h>

#include <algorithm>
#include <fstream>
#include <span>

#include "base/digest.h"
#include "base/errors.h"
#include "base/os.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

Digest digest_of_file(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    std::string block(std::size_t{1} << 20U, '\0');
    Hasher hasher;
    while (file.read(block.data(), std::ssize(block)).gcount() > 0)
        hasher.add({block.data(), static_cast<std::size_t>(file.gcount())});
    return hasher.digest();
}

std::int64_t last_change(const std::filesystem::path& path) {
    return os::status_of(path).value_or(os::FileStatus()).changed_ns;
}

// Checks that the file exists, and returns the prefix of error messages about it.
std::string begin_loading(std::string_view kind, const ScaledFile& file) {
    std::string failure = fmt::format("cannot load the {} {}", kind, file.path.string());
    if (!std::filesystem::is_regular_file(file.path)) throw InvalidInput(failure + ": no such file");
    return failure;
}

void add_lora(Adapters& adapters, llama_model* model, const ScaledFile& file) {
    const std::string failure = begin_loading("LoRA adapter", file);
    const std::int64_t changed = last_change(file.path);
    llama_adapter_lora* lora = llama_adapter_lora_init(model, file.path.string().c_str());
    if (lora == nullptr) throw Error(failure);
    if (file.scale == 0) return;
    if (llama_adapter_get_alora_n_invocation_tokens(lora) > 0)
        throw InvalidInput(failure + ": it starts at certain tokens (aLoRA), and reprise adapts whole prompts");
    adapters.loras.push_back(lora);
    adapters.scales.push_back(file.scale);
    adapters.identity += fmt::format("adapter: {}, scale {}\n", short_name(digest_of_file(file.path)), file.scale);
    if (last_change(file.path) != changed) throw InvalidInput(failure + ": the file changed while it was loading");
}

// The file has a tensor "direction.N" for some layers N. There is never one for layer 0.
void add_control_vector(Adapters& adapters, const llama_model* model, const ScaledFile& file) {
    const std::string failure = begin_loading("control vector", file);
    ggml_context* tensors = nullptr;
    const gguf_context_ptr header(
        gguf_init_from_file(file.path.string().c_str(), {.no_alloc = false, .ctx = &tensors}));
    if (!header) throw Error(failure);
    const ggml_context_ptr owner(tensors);

    const std::size_t width = llama_model_n_embd(model);
    const int layers = llama_model_n_layer(model);
    adapters.directions.resize(width * layers);
    std::int64_t found = 0;
    for (int layer = 1; layer <= layers; ++layer) {
        const ggml_tensor* tensor = ggml_get_tensor(tensors, fmt::format("direction.{}", layer).c_str());
        if (tensor == nullptr) continue;
        if (tensor->type != GGML_TYPE_F32 || ggml_nbytes(tensor) != width * sizeof(float))
            throw InvalidInput(fmt::format("{}: direction.{} is not {} numbers of type f32", failure, layer, width));
        const std::span<float> sum = std::span(adapters.directions).subspan(width * (layer - 1), width);
        for (std::size_t i = 0; i < width; ++i) sum[i] += file.scale * static_cast<const float*>(tensor->data)[i];
        ++found;
    }
    if (found == 0 || found != gguf_get_n_tensors(header.get()))
        throw InvalidInput(fmt::format("{}: its tensors must be among direction.1 to direction.{}", failure, layers));
}

}  // namespace

Adapters Adapters::load(llama_model* model, const AdapterSettings& settings) {
    Adapters adapters;
    for (const ScaledFile& file : settings.loras) add_lora(adapters, model, file);
    for (const ScaledFile& file : settings.control_vectors) add_control_vector(adapters, model, file);
    if (adapters.directions.empty()) return adapters;

    adapters.first_layer = std::max(1, settings.first_layer);
    adapters.last_layer = settings.last_layer > 0 ? settings.last_layer : llama_model_n_layer(model);
    const std::string_view bytes(reinterpret_cast<const char*>(adapters.directions.data()),
                                 std::span(adapters.directions).size_bytes());
    adapters.identity += fmt::format("control vector: {}, layers {} to {}\n", short_name(digest_of({bytes})),
                                     adapters.first_layer, adapters.last_layer);
    return adapters;
}

void Adapters::apply_loras(llama_context* context) const {
    if (loras.empty()) return;
    // libllama only reads these arrays, but its parameters are not const.
    std::vector<llama_adapter_lora*> handles = loras;
    std::vector<float> factors = scales;
    if (llama_set_adapters_lora(context, handles.data(), handles.size(), factors.data()) != 0)
        throw Error("cannot apply the LoRA adapters");
}

void Adapters::apply_control_vector(llama_context* context) const {
    if (directions.empty()) return;
    const int width = llama_model_n_embd(llama_get_model(context));
    if (llama_set_adapter_cvec(context, directions.data(), directions.size(), width, first_layer, last_layer) != 0)
        throw Error("cannot apply the control vector");
}

}  // namespace reprise::engine
