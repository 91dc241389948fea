#include "engine/heads/shortcut.h"

#include <ggml-backend.h>
#include <ggml.h>

#include <algorithm>

namespace reprise::engine {

// ggml first asks whether to pause after a node, and calls again at the pause: false then stops the graph.
bool Shortcut::watch(ggml_tensor* node, bool is_question, void* self) {
    return is_question && static_cast<Shortcut*>(self)->is_last(*node);
}

void Shortcut::prepare(bool needs_output) {
    all_writes_ = std::max(all_writes_, writes_);
    writes_ = 0;
    // Stopping ends only one device's split of the graph. A later split would pick experts by stale indices.
    const bool can_stop = !has_experts_ || ggml_backend_dev_count() == 1;
    cuts_ = !needs_output && all_writes_ > 0 && can_stop;
}

bool Shortcut::is_last(const ggml_tensor& node) {
    has_experts_ = has_experts_ || node.op == GGML_OP_MUL_MAT_ID;
    if (node.op == GGML_OP_SET_ROWS) ++writes_;
    return cuts_ && writes_ >= all_writes_;
}

}  // namespace reprise::engine
