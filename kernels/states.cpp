#include "states.h"

#include <algorithm>

#include "tensors.h"

namespace reprise::kernels {
namespace {

constexpr std::size_t kStateAlignment = 32;

// The node holds its outputs, then all sequences' last states, then their states a token earlier, and so on.
struct Layout {
    explicit Layout(const ggml_tensor& node)
        : outputs(ggml_nelements(node.src[2])),
          sequences(node.src[2]->ne[3]),
          state(ggml_nelements(node.src[5]) / sequences),
          kept(std::min<Index>(node.op_params[0], node.src[2]->ne[2])) {}

    Index outputs;
    Index sequences;
    Index state;
    Index kept;
};

template <class Address>
void place_after(States& states, const Layout& layout, const Address& address) {
    states.after.assign(layout.sequences, {});
    for (Index i = 0; i < layout.kept * layout.sequences; ++i)
        states.after[i % layout.sequences].push_back(address(i * layout.state));
}

// Returns the next node if it copies all the new states, and nothing else reads them.
const ggml_tensor* copy_back(const NodeRef& place, const Layout& layout) {
    const auto next = place.next_that_computes();
    const auto users = place.users();
    if (!next || !users || next->node().op != GGML_OP_CPY) return nullptr;
    const ggml_tensor& copy = next->node();
    const ggml_tensor& source = *copy.src[0];
    const float* new_states = row_of(place.node(), 0) + layout.outputs;
    if (source.view_src != &place.node() || source.data != new_states || !ggml_is_contiguous(&source)) return nullptr;
    if (ggml_nelements(&source) != layout.kept * layout.sequences * layout.state) return nullptr;
    if (!has_rows_of(copy, GGML_TYPE_F32) || copy.ne[0] % layout.state != 0) return nullptr;
    if ((reinterpret_cast<std::uintptr_t>(copy.data) | copy.nb[1] | copy.nb[2] | copy.nb[3]) % kStateAlignment != 0)
        return nullptr;
    // Memory that the graph's allocator hands out may still be in use before the copy's turn.
    if (copy.view_src == nullptr || copy.view_src->buffer == place.node().buffer) return nullptr;
    const auto is_unaffected = [&](const NodeRef& user) {
        const ggml_tensor& view = user.node();
        if (view.op != GGML_OP_VIEW) return false;
        return view.view_offs + ggml_nbytes(&view) <= layout.outputs * sizeof(float) || user.is_read_only_by(copy);
    };
    const auto is_clear = [&](const ggml_tensor* input) { return input == nullptr || !overlap(*input, copy); };
    return std::ranges::all_of(*users, is_unaffected) && std::ranges::all_of(place.node().src, is_clear) ? &copy
                                                                                                         : nullptr;
}

// Returns the node that gathers the old states, if nothing else reads them and nothing overwrites their source.
const ggml_tensor* copy_out(const NodeRef& place, const Layout& layout) {
    const ggml_tensor& state = *place.node().src[5];
    const ggml_tensor& gather = *owner_of(&state);
    const auto found = place.earlier(gather);
    if (!found || gather.op != GGML_OP_GET_ROWS || !computes(gather) || state.data != gather.data) return nullptr;
    const ggml_tensor& cache = *gather.src[0];
    const ggml_tensor& rows = *gather.src[1];
    if (!has_rows_of(cache, GGML_TYPE_F32) || cache.ne[0] != layout.state || !ggml_is_vector(&rows)) return nullptr;
    // The row indices are read while planning, so no node may compute them.
    if (!has_flag(*owner_of(&rows), GGML_TENSOR_FLAG_INPUT) || !has_rows_of(rows, GGML_TYPE_I32)) return nullptr;
    const auto changes_cache = [&](const ggml_tensor* node) { return computes(*node) && overlap(*node, cache); };
    if (std::ranges::any_of(found->nodes_until(place), changes_cache) || overlap(place.node(), cache)) return nullptr;
    return found->is_read_only_by(place.node()) ? &gather : nullptr;
}

// Detects that a sequence starts from a state that another overwrites, as happens after a fork.
bool clash(const States& states, Index size) {
    for (std::size_t reader = 0; reader < states.before.size(); ++reader) {
        const float* read = states.before[reader];
        for (std::size_t writer = 0; writer < states.after.size(); ++writer) {
            const auto is_in_the_way = [&](const float* written) {
                return written < read + size && read < written + size && (writer != reader || written != read);
            };
            if (std::ranges::any_of(states.after[writer], is_in_the_way)) return true;
        }
    }
    return false;
}

}  // namespace

States locate_states(Plan& plan, const NodeRef& delta_net) {
    const ggml_tensor& node = delta_net.node();
    const Layout layout(node);
    States states;
    if (const ggml_tensor* copy = copy_back(delta_net, layout)) {
        place_after(states, layout, [&](Index at) { return nth_row(*copy, at / copy->ne[0]) + (at % copy->ne[0]); });
        plan.drop_ahead(*copy);
    } else {
        place_after(states, layout, [&](Index at) { return row_of(node, 0) + layout.outputs + at; });
    }

    if (const ggml_tensor* gather = copy_out(delta_net, layout)) {
        for (const std::int32_t row : std::span(row_of<std::int32_t>(*gather->src[1], 0), layout.sequences)) {
            GGML_ASSERT(row >= 0 && row < gather->src[0]->ne[1]);
            states.before.push_back(row_of(*gather->src[0], row));
        }
        if (!clash(states, layout.state)) {
            plan.take_back(*gather);
            return states;
        }
    }
    states.before.clear();
    for (Index sequence = 0; sequence < layout.sequences; ++sequence)
        states.before.push_back(row_of(*node.src[5], 0, 0, sequence));
    return states;
}

}  // namespace reprise::kernels
