#pragma once

struct ggml_tensor;

namespace reprise::engine {

// Stops the MTP head's graph once it has written its KV. Even for a batch without outputs, libllama computes the head's
// attention and feed-forward layer, which are most of its cost.
//
// It watches the graph through `cb_eval`, and expects one micro-batch for each call.
class Shortcut {
public:
    Shortcut() = default;
    Shortcut(const Shortcut&) = delete;
    Shortcut& operator=(const Shortcut&) = delete;
    ~Shortcut() = default;

    // The engine's `cb_eval`, with this object as its data.
    static bool watch(ggml_tensor* node, bool is_question, void* self);

    // Call it before each batch. The first batch is computed in full, to count the graph's KV writes.
    void prepare(bool needs_output);

private:
    bool is_last(const ggml_tensor& node);

    int all_writes_ = 0;
    int writes_ = 0;  // KV writes seen in this call.
    bool cuts_ = false;
    bool has_experts_ = false;
};

}  // namespace reprise::engine
