#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "engine/context_handle.h"
#include "types/state_shape.h"

namespace reprise::engine {

// The KV cache of a draft head, in which any range of a sequence can be shared, saved and loaded.
//
// A head may have sliding-window layers, but has no checkpoints of its own, so it keeps their KV for every token.
// libllama works against that in two ways. It recycles a cell that has left the window unless two sequences share it,
// so each sequence has a twin with the same cells. And it saves only the last window of a sequence, so a range is saved
// in pieces of at most one window.
class HeadKv {
public:
    // `handle` must outlive it, and have been made with head_params(). All saved KV passes through its sequence
    // `spare`. Throws Error if the head has state besides KV.
    HeadKv(const Model& model, const ContextSettings& settings, const ContextHandle& handle, int spare);

    // Call it for newly computed positions, before the next batch.
    void retain(int sequence, int from, int to) const;
    void share(int source, int target, int from, int to) const;
    void cut(int sequence, int length) const;

    // An upper bound for what save() writes. The sequence must have two tokens.
    StateShape::Size measure(int sequence) const;
    // Returns the bytes written. Throws Error.
    std::size_t save(int source, int from, int to, std::span<std::byte> out) const;
    // Adds [from, to) of `saved` to the sequence. Returns false if no head saved it, or another head. Throws Error.
    bool load(int sequence, int from, int to, std::span<const std::byte> saved) const;

private:
    int twin_of(int sequence) const;
    bool is_own(std::span<const std::byte> saved) const;

    const ContextHandle& handle_;
    int spare_;
    int window_;       // Zero: the head has no sliding window.
    std::string tag_;  // It precedes the saved KV of a head from a file of its own.
};

}  // namespace reprise::engine
