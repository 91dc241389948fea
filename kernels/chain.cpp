#include "chain.h"

#include <algorithm>

namespace reprise::kernels {
namespace {

// One thread computes this many values in the time that several need to pass them between their caches.
constexpr Index kMaxSerialValues = 16384;

// Slices run along this dimension and those above it. Short rows are heads, which stay together with their token.
int sliced_dimension(const ggml_tensor& shape) {
    constexpr Index kLongRow = 1024;
    const Index outer = shape.ne[2] * shape.ne[3];
    return outer == 1 || (outer < shape.ne[1] && shape.ne[0] >= kLongRow) ? 1 : 2;
}

Index slices_of(const ggml_tensor& shape) {
    return sliced_dimension(shape) == 2 ? shape.ne[2] * shape.ne[3] : ggml_nrows(&shape);
}

// The distance between a tensor's slices, or 0 if it is broadcast or they are not evenly spaced.
std::size_t slice_stride(const ggml_tensor& tensor, const ggml_tensor& shape) {
    const int first = sliced_dimension(shape);
    std::size_t expected = tensor.nb[first];
    for (int i = first; i < GGML_MAX_DIMS; ++i) {
        if (tensor.ne[i] != shape.ne[i] || (tensor.ne[i] > 1 && tensor.nb[i] != expected)) return 0;
        expected *= tensor.ne[i];
    }
    return tensor.nb[first];
}

}  // namespace

Chain::Footprint Chain::footprint_of(const ggml_tensor& tensor, const ggml_tensor& shape, bool is_written) {
    const std::size_t bytes = ggml_nbytes(&tensor);
    const std::size_t stride = slice_stride(tensor, shape);
    return {.start = reinterpret_cast<std::uintptr_t>(tensor.data),
            .bytes = bytes,
            .stride = stride,
            .slice_bytes = bytes - ((slices_of(shape) - 1) * stride),
            .is_written = is_written};
}

// Detects that one slice writes what another touches. The graph's allocator reuses memory, so any tensors may overlap.
bool Chain::clash(const Footprint& a, const Footprint& b) {
    if (!a.is_written && !b.is_written) return false;
    if (a.start >= b.start + b.bytes || b.start >= a.start + a.bytes) return false;
    const std::size_t span = std::max(a.start + a.slice_bytes, b.start + b.slice_bytes) - std::min(a.start, b.start);
    return a.stride != b.stride || span > a.stride;
}

Chain& Chain::start(Plan& plan, Index slices) {
    const auto chain = std::make_shared<Chain>(slices);
    plan.add([chain](const Worker& worker) { chain->run(worker); });
    plan.open_chain = chain.get();
    return *chain;
}

Chain& Chain::last(Plan& plan) { return plan.open_chain != nullptr ? *plan.open_chain : start(plan, 1); }

Chain& Chain::extend(Plan& plan, const ggml_tensor& shape, const ggml_tensor* written,
                     std::initializer_list<const ggml_tensor*> read, Link link) {
    Chain* chain = plan.open_chain;
    const bool joins_slices = chain != nullptr && chain->slices_ == slices_of(shape);
    const Index slices = joins_slices || ggml_nelements(&shape) > kMaxSerialValues ? slices_of(shape) : 1;

    std::vector<Footprint> footprints;
    if (slices > 1) {  // With one slice, the nodes run in their own order.
        if (written != nullptr) footprints.push_back(footprint_of(*written, shape, true));
        for (const ggml_tensor* tensor : read) {
            if (tensor != nullptr) footprints.push_back(footprint_of(*tensor, shape, false));
        }
    }
    if (chain == nullptr || chain->slices_ != slices ||
        std::ranges::find_first_of(chain->footprints_, footprints, clash) != chain->footprints_.end())
        chain = &start(plan, slices);
    chain->footprints_.insert(chain->footprints_.end(), footprints.begin(), footprints.end());
    chain->links_.emplace_back(ggml_nrows(&shape) / slices, std::move(link));
    return *chain;
}

void Chain::add_aside(std::function<void()> work) { asides_.push_back(std::move(work)); }

void Chain::run(const Worker& worker) const {
    worker.share_in_runs(slices_, [&](Index slice) {
        if (slice == 0) {
            for (const auto& aside : asides_) aside();
        }
        for (const auto& [rows, link] : links_) link(slice * rows, (slice + 1) * rows);
    });
}

}  // namespace reprise::kernels
