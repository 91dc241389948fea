#include "engine/model_file.h"

#include <fmt/format.h>
#include <gguf.h>
#include <llama.h>

#include "base/lru.h"
#include "engine/identity.h"
#include "engine/log.h"

namespace reprise::engine {
namespace {

std::optional<MetadataValue> scalar_at(const gguf_context* file, std::int64_t key) {
    switch (gguf_get_kv_type(file, key)) {
        case GGUF_TYPE_BOOL: return gguf_get_val_bool(file, key);
        case GGUF_TYPE_UINT32: return std::int64_t{gguf_get_val_u32(file, key)};
        case GGUF_TYPE_INT32: return std::int64_t{gguf_get_val_i32(file, key)};
        case GGUF_TYPE_FLOAT32: return double{gguf_get_val_f32(file, key)};
        case GGUF_TYPE_STRING: return std::string(gguf_get_val_str(file, key));
        default: return std::nullopt;
    }
}

std::optional<std::vector<int>> list_at(const gguf_context* file, std::int64_t key) {
    constexpr std::size_t kLongest = 1024;
    if (gguf_get_kv_type(file, key) != GGUF_TYPE_ARRAY || gguf_get_arr_n(file, key) > kLongest) return std::nullopt;
    const gguf_type type = gguf_get_arr_type(file, key);
    if (type != GGUF_TYPE_INT32 && type != GGUF_TYPE_UINT32) return std::nullopt;
    const auto* first = static_cast<const std::int32_t*>(gguf_get_arr_data(file, key));
    return std::vector<int>(first, first + gguf_get_arr_n(file, key));
}

void add_part(const std::filesystem::path& path, ModelFile& model) {
    const std::unique_ptr<gguf_context, void (*)(gguf_context*)> file(
        gguf_init_from_file(path.string().c_str(), {.no_alloc = true, .ctx = nullptr}), gguf_free);
    if (!file) return;
    model.bytes += std::filesystem::file_size(path);
    for (std::int64_t key = 0; key < gguf_get_n_kv(file.get()); ++key) {
        if (auto value = scalar_at(file.get(), key))
            model.metadata.emplace(gguf_get_key(file.get(), key), std::move(*value));
        if (auto list = list_at(file.get(), key)) model.lists.emplace(gguf_get_key(file.get(), key), std::move(*list));
    }
    for (std::int64_t i = 0; i < gguf_get_n_tensors(file.get()); ++i) {
        model.tensor_names.append(gguf_get_tensor_name(file.get(), i)).push_back('\n');
        const ggml_type type = gguf_get_tensor_type(file.get(), i);
        model.parameters += gguf_get_tensor_size(file.get(), i) / ggml_type_size(type) * ggml_blck_size(type);
    }
}

}  // namespace

std::shared_ptr<const ModelFile> ModelFile::read(const std::filesystem::path& path) {
    constexpr std::size_t kUsualSize = std::size_t{32} << 10U;
    static Lru<ModelFile> known(1024 * kUsualSize);
    auto model = std::make_shared<ModelFile>();
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return model;
    const Weights weights = Weights::of(path);
    const std::string key = path.string() + weights.stamp;
    if (auto found = known.find(key)) return found;
    model->stamp = weights.stamp;
    take_over_log();
    for (const std::filesystem::path& part : weights.files) add_part(part, *model);
    take_complaint();  // A load of the file will report its faults.
    if (const auto type = as_number<std::uint8_t>(model->text("general.file_type")))
        model->weight_type = llama_ftype_name(static_cast<llama_ftype>(*type));
    known.put(key, model, kUsualSize + model->tensor_names.size());
    return model;
}

std::string ModelFile::text(const std::string& key) const {
    const auto found = metadata.find(key);
    return found == metadata.end() ? "" : std::visit([](const auto& it) { return fmt::to_string(it); }, found->second);
}

std::vector<int> ModelFile::list(const std::string& key) const {
    if (const auto found = lists.find(key); found != lists.end()) return found->second;
    const std::optional<int> single = as_number<int>(text(key));
    return single ? std::vector{*single} : std::vector<int>();
}

}  // namespace reprise::engine
