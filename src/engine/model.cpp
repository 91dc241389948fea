#include "engine/model.h"

#include <fmt/ranges.h>
#include <llama.h>

#include <array>
#include <vector>

#include "base/errors.h"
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

llama_model* load(const ModelSettings& settings) {
    start();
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
    params.load_mtp = settings.head;
    llama_model* model = llama_model_load_from_file(settings.path.string().c_str(), params);
    if (model == nullptr) throw Error(failure);
    return model;
}

}  // namespace

Model::Model(const ModelSettings& settings)
    : model_(on_passing_thread([&] { return load(settings); }), llama_model_free), uses_gpu_(settings.gpu_layers != 0) {
    if (llama_model_has_encoder(handle()) || llama_model_is_diffusion(handle()) ||
        vocabulary().type() == LLAMA_VOCAB_TYPE_NONE) {
        throw InvalidInput(fmt::format("{} is not a decoder-only text model", settings.path.string()));
    }
}

Vocabulary Model::vocabulary() const { return Vocabulary(llama_model_get_vocab(handle())); }

bool Model::has_head() const { return llama_model_n_layer_nextn(handle()) > 0; }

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
