#include "engine/model.h"

#include <fmt/ranges.h>
#include <gguf.h>
#include <llama.h>

#include <array>
#include <vector>

#include "base/errors.h"
#include "base/text.h"
#include "engine/identity.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

ggml_backend_buffer_type_t buffer_type_named(const std::string& name) {
    std::vector<std::string> known;
    for (std::size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(ggml_backend_dev_get(i));
        if (known.emplace_back(ggml_backend_buft_name(type)) == name) return type;
    }
    throw InvalidInput(fmt::format("-ot, --override-tensor: unknown buffer type '{}'; this machine has {}", name,
                                   fmt::join(known, ", ")));
}

// By its tensors: a file may declare a head that was stripped, and the engine would abort.
HeadStatus find_head(const ModelSettings& settings) {
    start();
    if (settings.heads == Heads::none || !std::filesystem::is_regular_file(settings.path)) return HeadStatus::absent;
    bool is_wanted = settings.heads == Heads::any;
    for (const std::filesystem::path& path : Weights::of(settings.path).files) {
        const std::unique_ptr<gguf_context, void (*)(gguf_context*)> file(
            gguf_init_from_file(path.string().c_str(), {.no_alloc = true, .ctx = nullptr}), gguf_free);
        if (!file) break;
        for (const char* key : {"qwen35.block_count", "qwen35moe.block_count"})
            is_wanted = is_wanted || gguf_find_key(file.get(), key) >= 0;
        for (std::int64_t i = 0; i < gguf_get_n_tensors(file.get()); ++i) {
            if (contains(gguf_get_tensor_name(file.get(), i), ".nextn.eh_proj."))
                return is_wanted ? HeadStatus::loaded : HeadStatus::untested;
        }
    }
    return HeadStatus::absent;
}

llama_model* load(const ModelSettings& settings, bool with_head) {
    const std::string failure = fmt::format("cannot load the model {}", settings.path.string());
    if (!std::filesystem::is_regular_file(settings.path)) throw InvalidInput(failure + ": no such file");

    std::vector<TensorOverride> overrides = settings.overrides;
    for (int layer = 0; layer < settings.cpu_expert_layers; ++layer) {
        overrides.push_back({fmt::format(R"(blk\.{}\.ffn_(up|down|gate|gate_up)_(ch)?exps)", layer), "CPU"});
    }
    std::vector<llama_model_tensor_buft_override> table;
    table.reserve(overrides.size() + 1);
    for (const auto& [pattern, type] : overrides) table.push_back({pattern.c_str(), buffer_type_named(type)});
    table.push_back({nullptr, nullptr});

    llama_model_params params = llama_model_default_params();
    params.n_gpu_layers = settings.gpu_layers;
    params.tensor_buft_overrides = table.data();
    params.load_mtp = with_head;
    llama_model* model = llama_model_load_from_file(settings.path.string().c_str(), params);
    if (model == nullptr) throw Error(failure);
    return model;
}

}  // namespace

Model::Model(const ModelSettings& settings)
    : head_(on_passing_thread([&] { return find_head(settings); })),
      model_(on_passing_thread([&] { return load(settings, head_ == HeadStatus::loaded); }), llama_model_free),
      uses_gpu_(settings.gpu_layers != 0) {
    if (llama_model_has_encoder(handle()) || llama_model_is_diffusion(handle()) ||
        vocabulary().type() == LLAMA_VOCAB_TYPE_NONE) {
        throw InvalidInput(fmt::format("{} is not a decoder-only text model", settings.path.string()));
    }
}

Vocabulary Model::vocabulary() const { return Vocabulary(llama_model_get_vocab(handle())); }

ModelFacts Model::facts() const {
    std::array<char, 256> description{};
    llama_model_desc(handle(), description.data(), description.size());
    return {.description = description.data(),
            .weight_type = llama_ftype_name(llama_model_ftype(handle())),
            .trained_context = llama_model_n_ctx_train(handle()),
            .width = llama_model_n_embd(handle()),
            .parameters = llama_model_n_params(handle()),
            .bytes = llama_model_size(handle())};
}

std::optional<std::string> Model::metadata(const std::string& key) const {
    const int size = llama_model_meta_val_str(handle(), key.c_str(), nullptr, 0);
    if (size < 0) return std::nullopt;
    std::string value(size, '\0');
    llama_model_meta_val_str(handle(), key.c_str(), value.data(), value.size() + 1);
    return value;
}

}  // namespace reprise::engine
