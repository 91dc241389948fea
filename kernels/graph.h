#pragma once

#include <ggml.h>

#include <optional>
#include <span>
#include <vector>

namespace reprise::kernels {

// Whether running the node writes anything.
bool computes(const ggml_tensor& node);

// A node and its index in a graph. The graph may be one split of a larger one, whose other nodes are not visible.
class NodeRef {
public:
    NodeRef(const ggml_cgraph& graph, int index) : graph_(&graph), index_(index) {}

    ggml_tensor& node() const;
    std::optional<NodeRef> next_that_computes() const;
    // Finds `wanted` among the nodes shortly before this one.
    std::optional<NodeRef> earlier(const ggml_tensor& wanted) const;
    std::span<ggml_tensor* const> nodes_until(const NodeRef& later) const;
    // All nodes that take this one as a source. Empty if some are out of reach, or if the node is a graph output.
    std::optional<std::vector<NodeRef>> users() const;
    // Whether `reader` alone reads any of this node's values, directly or through views.
    bool is_read_only_by(const ggml_tensor& reader) const;

private:
    const ggml_cgraph* graph_;
    int index_;
};

}  // namespace reprise::kernels
