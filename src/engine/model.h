#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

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

// A head that was not asked for counts as absent.
enum class HeadStatus : std::uint8_t { absent, untested, loaded };

// A model's weights. Threads may share it.
class Model {
public:
    // Throws with one line that names the file and the cause.
    explicit Model(const ModelSettings& settings);

    Vocabulary vocabulary() const;
    ModelFacts facts() const;
    HeadStatus head() const { return head_; }
    // If there is one.
    bool uses_gpu() const { return uses_gpu_; }
    std::optional<std::string> metadata(const std::string& key) const;

    llama_model* handle() const { return model_.get(); }

private:
    HeadStatus head_ = HeadStatus::absent;
    std::unique_ptr<llama_model, void (*)(llama_model*)> model_;
    bool uses_gpu_ = false;
};

}  // namespace reprise::engine
