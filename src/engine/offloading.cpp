#include "engine/offloading.h"

#include <map>

#include "engine/internals.h"

namespace reprise::engine {
namespace {

using WantsOperation = bool (*)(ggml_backend_dev_t, const ggml_tensor*);

thread_local int fewest_offloaded_tokens = 0;

// Each device's own answer. The map does not change once a context exists.
std::map<ggml_backend_dev_t, WantsOperation>& own_answers() {
    static std::map<ggml_backend_dev_t, WantsOperation> answers;
    return answers;
}

}  // namespace

std::int64_t tokens_of(const ggml_tensor* operation) {
    switch (operation->op) {
        case GGML_OP_GET_ROWS: return 0;
        case GGML_OP_MUL_MAT: return operation->ne[1];
        case GGML_OP_MUL_MAT_ID: return operation->ne[2];
        default: return ggml_nrows(operation);
    }
}

bool can_limit_offloading() { return !own_answers().empty(); }

void watch_offloading() {
#ifdef REPRISE_GGML_INTERNALS
    for (std::size_t i = 0; knows_ggml_internals() && i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        if (device->iface.offload_op == nullptr) continue;
        own_answers()[device] = device->iface.offload_op;
        device->iface.offload_op = [](ggml_backend_dev_t self, const ggml_tensor* operation) {
            return tokens_of(operation) >= fewest_offloaded_tokens && own_answers().at(self)(self, operation);
        };
    }
#endif
}

void limit_offloading(int fewest_tokens) { fewest_offloaded_tokens = fewest_tokens; }

}  // namespace reprise::engine
