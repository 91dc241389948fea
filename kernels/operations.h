// Each of these adds the steps that compute a node, or returns false and leaves the node to ggml.
#pragma once

#include "graph.h"
#include "plan.h"

namespace reprise::kernels {

bool plan_matmul(Plan& plan, const ggml_tensor& node);  // Of one matrix, or of experts.
bool plan_attention(Plan& plan, const ggml_tensor& node);
bool plan_concatenation(Plan& plan, const ggml_tensor& node);
bool plan_convolution(Plan& plan, const ggml_tensor& node);
// It may also do the copies of the state before and after it, and then drops them from the plan.
bool plan_delta_net(Plan& plan, const NodeRef& place);

// Whether `plan_matmul` has a use for these weights as the file holds them.
bool multiplies(const ggml_tensor& weights);

}  // namespace reprise::kernels
