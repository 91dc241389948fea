#include "engine/model.h"

#include <fmt/ranges.h>
#include <llama.h>

#include <array>
#include <vector>

#include "base/errors.h"
#include "base/numbers.h"
#include "engine/heads/head_file.h"
#include "engine/loading.h"
#include "engine/model_file.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

// Returns the status of the head that is built into the model's file.
HeadStatus find_head(const ModelSettings& settings) {
    start();
    const std::optional<HeadFile> head = HeadFile::find(settings.path);
    if (head && !head->has_model) {
        throw InvalidInput(fmt::format("{} is only a draft head: give it with -md, beside the model that it drafts for",
                                       settings.path.string()));
    }
    if (!head || settings.heads == Heads::none || settings.head_file) return HeadStatus::absent;
    return head->is_tested || settings.heads == Heads::any ? HeadStatus::loaded : HeadStatus::untested;
}

}  // namespace

Model::Model(const ModelSettings& settings, HeadStatus head)
    : head_(head),
      shares_(share_table(settings.devices.shares)),
      model_(on_passing_thread([&] { return load_weights(settings, shares_, head == HeadStatus::loaded); }),
             llama_model_free),
      settings_(settings) {}

Model::Model(const ModelSettings& settings) : Model(settings, on_passing_thread([&] { return find_head(settings); })) {
    if (llama_model_has_encoder(handle()) || llama_model_is_diffusion(handle()) ||
        vocabulary().type() == LLAMA_VOCAB_TYPE_NONE) {
        throw InvalidInput(fmt::format("{} is not a decoder-only text model", settings.path.string()));
    }
    if (!settings.is_dry) adapters_ = Adapters::load(handle(), settings.adapters);
    if (settings.head_file && settings.heads != Heads::none) load_head_file(settings.head_file->beside(settings));
}

void Model::load_head_file(const ModelSettings& file) {
    const std::optional<HeadFile> head = HeadFile::find(file.path);
    if (!head) throw InvalidInput(fmt::format("{} has no draft head", file.path.string()));
    head_model_ = std::make_unique<Model>(Model(file, HeadStatus::loaded));
    head_ = HeadStatus::loaded;
    head_kind_ = head_model_->head_kind_ = head->kind;
    check_head_fits(*head_model_, *this);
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

bool Model::is_recurrent() const { return llama_model_is_recurrent(handle()) || llama_model_is_hybrid(handle()); }

bool Model::has_window() const { return llama_model_n_swa(handle()) > 0; }

bool Model::has_tensor(std::string_view part_of_name) const {
    return ModelFile::read(settings_.path)->has_tensor(part_of_name);
}

std::optional<int> Model::long_rope_length() const {
    const auto original = metadata(architecture_key("rope.scaling.original_context_length"));
    if (!original || stored_metadata(architecture_key("rope.scaling.type")) == "yarn") return std::nullopt;
    return leading_number<int>(*original).value_or(0);
}

std::string Model::architecture_key(const std::string& name) const {
    return metadata("general.architecture").value_or("") + "." + name;
}

std::optional<std::string> Model::metadata(const std::string& key) const {
    const auto given = settings_.metadata.find(key);
    if (given == settings_.metadata.end()) return stored_metadata(key);
    return std::visit([](const auto& value) { return fmt::to_string(value); }, given->second);
}

std::optional<std::string> Model::stored_metadata(const std::string& key) const {
    const int size = llama_model_meta_val_str(handle(), key.c_str(), nullptr, 0);
    if (size < 0) return std::nullopt;
    std::string value(size, '\0');
    llama_model_meta_val_str(handle(), key.c_str(), value.data(), value.size() + 1);
    return value;
}

}  // namespace reprise::engine
