// Nodes that work row by row are joined into one step. It takes a slice, which is usually a token, through all of them
// while the slice is in the CPU's cache, and has one barrier where ggml has one for each node.
#pragma once

#include <initializer_list>

#include "plan.h"

namespace reprise::kernels {

class Chain {
public:
    // Computes the rows from `first` to `end`, as counted through all dimensions.
    using Link = std::function<void(Index first, Index end)>;

    // Adds work on the rows of `shape` to the plan's last step if that is safe, and else to a new chain. A row may
    // depend only on the same row of each tensor that is read, or on rows that are broadcast. Null tensors are skipped.
    static Chain& extend(Plan& plan, const ggml_tensor& shape, const ggml_tensor* written,
                         std::initializer_list<const ggml_tensor*> read, Link link);
    // Returns the plan's last step if that is a chain, and else a new one.
    static Chain& last(Plan& plan);

    explicit Chain(Index slices) : slices_(slices) {}

    // One thread does this beside the links. It must not touch what they do.
    void add_aside(std::function<void()> work);

private:
    // A tensor's slices. If the stride is 0, each slice may touch all of it.
    struct Footprint {
        std::uintptr_t start;
        std::size_t bytes;
        std::size_t stride;
        std::size_t slice_bytes;
        bool is_written;
    };

    static Chain& start(Plan& plan, Index slices);
    static Footprint footprint_of(const ggml_tensor& tensor, const ggml_tensor& shape, bool is_written);
    static bool clash(const Footprint& a, const Footprint& b);
    void run(const Worker& worker) const;

    Index slices_;
    std::vector<std::pair<Index, Link>> links_;  // Each with its rows in a slice.
    std::vector<std::function<void()>> asides_;
    std::vector<Footprint> footprints_;
};

}  // namespace reprise::kernels
