#pragma once

struct ggml_tensor;

namespace reprise::engine {

// Ends the computation of a batch once its rows are in the cache. Asked for no output, the engine still computes a
// head's attention and feed-forward layer, which are most of its cost.
//
// It watches the engine's graph, one micro-batch to a call.
class Shortcut {
public:
    Shortcut() = default;
    Shortcut(const Shortcut&) = delete;
    Shortcut& operator=(const Shortcut&) = delete;
    ~Shortcut() = default;

    // The engine's `cb_eval`, with this object as its data.
    static bool watch(ggml_tensor* node, bool is_question, void* self);

    // Before each call. The first is always computed in full, to learn the graph.
    void prepare(bool needs_output);

private:
    bool is_last(const ggml_tensor& node);

    int all_writes_ = 0;
    int writes_ = 0;  // In this call.
    bool cuts_ = false;
    // A cut ends only one device's part of the graph. Another's would go on to choose experts by stale numbers.
    bool has_experts_ = false;
};

}  // namespace reprise::engine
