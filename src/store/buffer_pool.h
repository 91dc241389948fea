#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace reprise::store {

// Returns memory that a GPU can reach directly, or null if there is no more.
using PinnedAllocator = std::function<std::shared_ptr<std::byte>(std::size_t)>;

// Uninitialised memory of a fixed size.
class Buffer {
public:
    explicit Buffer(std::size_t size);
    Buffer(std::shared_ptr<std::byte> pinned, std::size_t size)
        : pinned_(std::move(pinned)), bytes_(pinned_.get(), size) {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();

    std::span<std::byte> bytes() const { return bytes_; }
    bool is_pinned() const { return pinned_ != nullptr; }

private:
    std::shared_ptr<std::byte> pinned_;
    std::span<std::byte> bytes_;
};

// Hands out buffers and keeps a few returned ones, since a copy into used memory is several times faster.
// All its memory, spare or not, stays within the budget. It must outlive its buffers, and is for one thread.
class BufferPool {
public:
    // With an allocator, large buffers are pinned, as far as the system can spare memory that it cannot swap.
    explicit BufferPool(std::size_t budget, PinnedAllocator allocator = {});

    // Whether the buffers in use leave room for one more. Otherwise the next two throw std::bad_alloc.
    bool has_room(std::size_t size) const;
    std::shared_ptr<Buffer> take(std::size_t size);
    // Counts a buffer from elsewhere against the budget, for as long as the result lives.
    std::shared_ptr<Buffer> adopt(const std::shared_ptr<Buffer>& buffer);
    // Makes the next take(size) fast, if there is room. Returns whether that took any work.
    bool prepare(std::size_t size);

    std::size_t budget() const { return budget_; }
    std::size_t allocated_bytes() const { return held_; }

private:
    void make_room(std::size_t size);
    std::unique_ptr<Buffer> allocate(std::size_t size);
    void free_oldest_spare();

    std::size_t budget_;
    PinnedAllocator allocator_;
    std::size_t held_ = 0;
    std::size_t pinned_ = 0;
    std::vector<std::unique_ptr<Buffer>> spare_;
};

}  // namespace reprise::store
