#pragma once

#include <string>
#include <vector>

#include "engine/settings.h"

struct llama_adapter_lora;
struct llama_context;
struct llama_model;

namespace reprise::engine {

// A model's LoRA adapters and control vectors. They never change, since all saved state depends on them.
struct Adapters {
    std::vector<llama_adapter_lora*> loras;  // The model frees them.
    std::vector<float> scales;
    std::vector<float> directions;  // The sum of the control vectors: a row for each layer from 1 on.
    int first_layer = 0;
    int last_layer = 0;
    std::string identity;  // Lines that identify the adapters by content. Empty if there are none.

    // Throws with one line that names the file and the cause.
    static Adapters load(llama_model* model, const AdapterSettings& settings);

    void apply_loras(llama_context* context) const;
    void apply_control_vector(llama_context* context) const;
};

}  // namespace reprise::engine
