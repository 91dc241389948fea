#include "graph.h"

#include <ggml-impl.h>

#include <algorithm>

#include "tensors.h"

namespace reprise::kernels {
namespace {

// Searches cover about one layer's nodes, which keeps planning linear in the size of the graph.
constexpr int kReach = 64;

}  // namespace

bool computes(const ggml_tensor& node) {
    return !ggml_op_is_empty(node.op) && has_flag(node, GGML_TENSOR_FLAG_COMPUTE) && !ggml_is_empty(&node);
}

ggml_tensor& NodeRef::node() const { return *graph_->nodes[index_]; }

std::optional<NodeRef> NodeRef::next_that_computes() const {
    for (int i = index_ + 1; i < graph_->n_nodes; ++i) {
        if (computes(*graph_->nodes[i])) return NodeRef(*graph_, i);
    }
    return std::nullopt;
}

std::optional<NodeRef> NodeRef::earlier(const ggml_tensor& wanted) const {
    for (int i = index_ - 1; i >= std::max(0, index_ - kReach); --i) {
        if (graph_->nodes[i] == &wanted) return NodeRef(*graph_, i);
    }
    return std::nullopt;
}

std::span<ggml_tensor* const> NodeRef::nodes_until(const NodeRef& later) const {
    return {graph_->nodes + index_ + 1, graph_->nodes + later.index_};
}

std::optional<std::vector<NodeRef>> NodeRef::users() const {
    if (has_flag(node(), GGML_TENSOR_FLAG_OUTPUT)) return std::nullopt;
    std::vector<NodeRef> found;
    std::ptrdiff_t missing = ggml_node_get_use_count(graph_, index_);
    for (int i = index_ + 1; missing > 0 && i < std::min(graph_->n_nodes, index_ + kReach); ++i) {
        const std::ptrdiff_t uses = std::ranges::count(graph_->nodes[i]->src, &node());
        if (uses > 0) found.emplace_back(*graph_, i);
        missing -= uses;
    }
    if (missing != 0 || found.empty()) return std::nullopt;  // A node without users is a result.
    return found;
}

bool NodeRef::is_read_only_by(const ggml_tensor& reader) const {  // NOLINT(misc-no-recursion): views of views
    const auto found = users();
    if (!found) return false;
    for (const NodeRef& user : *found) {  // NOLINT(readability-use-anyofallof)
        if (&user.node() == &reader || ggml_is_empty(&user.node())) continue;
        if (!ggml_op_is_empty(user.node().op) || !user.is_read_only_by(reader)) return false;
    }
    return true;
}

}  // namespace reprise::kernels
