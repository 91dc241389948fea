// Each of these adds the steps that compute a node, or returns false and leaves the node to ggml.
#pragma once

#include "graph.h"
#include "plan.h"

namespace reprise::kernels {

bool plan_matmul(Plan& plan, const ggml_tensor& node);  // Dense, or a mixture of experts.
bool plan_attention(Plan& plan, const ggml_tensor& node);
bool plan_rows(Plan& plan, const ggml_tensor& node);  // Sums, norms, activation functions and the like.
bool plan_concatenation(Plan& plan, const ggml_tensor& node);
bool plan_convolution(Plan& plan, const ggml_tensor& node);
// This may also take over the state copies before and after the node, and then drops them from the plan.
bool plan_delta_net(Plan& plan, const NodeRef& ref);

// Call this for every node before any is planned.
void reserve_for_matmul(Plan& plan, const ggml_tensor& node);
// Whether `plan_matmul` takes the node's weights in the file's layout.
bool multiplies(const Routines& routines, const ggml_tensor& node);

}  // namespace reprise::kernels
