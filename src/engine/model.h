#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/adapters.h"
#include "engine/settings.h"
#include "engine/vocabulary.h"

struct llama_model;

namespace reprise::engine {

struct ModelFacts {
    std::string description;
    std::string weight_type;
    int trained_context = 0;
    int width = 0;
    std::uint64_t parameters = 0;
    std::uint64_t bytes = 0;
};

// A draft head that was not asked for counts as absent.
enum class HeadStatus : std::uint8_t { absent, untested, loaded };

enum class HeadKind : std::uint8_t { mtp, assistant, dflash, dspark };

inline bool drafts_blocks(HeadKind kind) { return kind == HeadKind::dflash || kind == HeadKind::dspark; }

// A model's weights. Threads may share it.
class Model {
public:
    // Throws with one line that names the file and the cause.
    explicit Model(const ModelSettings& settings);

    Vocabulary vocabulary() const;
    ModelFacts facts() const;
    bool is_recurrent() const;  // True for hybrid models too.
    bool has_experts() const { return metadata(architecture_key("expert_count")).value_or("0") != "0"; }
    bool has_window() const;
    bool has_tensor(std::string_view part_of_name) const;  // Reads the files' headers again.
    // LongRoPE has two sets of factors. A context that is larger than this takes the second for every position.
    std::optional<int> long_rope_length() const;
    HeadStatus head() const { return head_; }
    // These two describe a head that is loaded. Its weights are this model's own unless it has a file to itself.
    HeadKind head_kind() const { return head_kind_; }
    const Model& head_model() const { return head_model_ ? *head_model_ : *this; }
    const ModelSettings& settings() const { return settings_; }
    const Adapters& adapters() const { return adapters_; }
    // metadata() applies the settings' overrides; stored_metadata() gives the file's own value.
    std::optional<std::string> metadata(const std::string& key) const;
    std::optional<std::string> stored_metadata(const std::string& key) const;
    // Prefixes the architecture: "expert_count" becomes "qwen35.expert_count".
    std::string architecture_key(const std::string& name) const;

    llama_model* handle() const { return model_.get(); }

private:
    // Loads the weights, and checks nothing.
    Model(const ModelSettings& settings, HeadStatus head);
    void load_head_file(const ModelSettings& file);

    HeadStatus head_ = HeadStatus::absent;
    HeadKind head_kind_ = HeadKind::mtp;
    std::vector<float> shares_;
    std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
    ModelSettings settings_;
    Adapters adapters_;
    std::unique_ptr<Model> head_model_;
};

}  // namespace reprise::engine
