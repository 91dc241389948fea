#pragma once

#include <ggml.h>

#include <optional>
#include <span>
#include <vector>

namespace reprise::kernels {

// Whether running the node writes anything.
bool computes(const ggml_tensor& node);

// A node in its place. The graph may be a piece of a larger one, whose other nodes are out of sight.
class NodeRef {
public:
    NodeRef(const ggml_cgraph& graph, int index) : graph_(&graph), index_(index) {}

    ggml_tensor& node() const;
    std::optional<NodeRef> next_that_computes() const;
    // Finds one of the nodes shortly before.
    std::optional<NodeRef> earlier(const ggml_tensor& wanted) const;
    std::span<ggml_tensor* const> nodes_until(const NodeRef& later) const;
    // All nodes that take this one as a source. Nothing if some are far off, or the caller may read it.
    std::optional<std::vector<NodeRef>> users() const;
    // Whether `reader` alone reads any of this node's values, directly or through views.
    bool is_read_only_by(const ggml_tensor& reader) const;

private:
    const ggml_cgraph* graph_;
    int index_;
};

}  // namespace reprise::kernels
