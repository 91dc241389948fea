#pragma once

#include <memory>
#include <span>
#include <stdexcept>

#include "cache/blob.h"
#include "store/buffer_pool.h"

namespace reprise::kv {

// What a blob in RAM holds.
struct HostState {
    std::shared_ptr<store::Buffer> buffer;
    std::span<const std::byte> state;
};

inline std::span<const std::byte> state_of(const cache::Blob& blob) {
    if (!blob.content) throw std::logic_error("state that was never copied");
    return static_cast<const HostState*>(blob.content.get())->state;
}

}  // namespace reprise::kv
