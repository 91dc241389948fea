#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace reprise::store {

// Uninitialised memory of a fixed size.
class Buffer {
public:
    explicit Buffer(std::size_t size);
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();

    std::span<std::byte> bytes() const { return bytes_; }

private:
    std::span<std::byte> bytes_;
};

// Hands out buffers and keeps a few returned ones, since a copy into used memory is several times faster.
// All its memory, spare or not, stays within the budget. It must outlive its buffers, and is for one thread.
class BufferPool {
public:
    explicit BufferPool(std::size_t budget);

    // Throws std::bad_alloc if the buffers in use leave no room.
    std::shared_ptr<Buffer> take(std::size_t size);
    // Makes the next take(size) fast, if there is room. Returns whether that took any work.
    bool prepare(std::size_t size);

    std::size_t budget() const { return budget_; }
    std::size_t allocated_bytes() const { return held_; }

private:
    void free_oldest_spare();

    std::size_t budget_;
    std::size_t held_ = 0;
    std::vector<std::unique_ptr<Buffer>> spare_;
};

}  // namespace reprise::store
