#include "store/buffer_pool.h"

#include <algorithm>
#include <new>

#include "base/os.h"

namespace reprise::store {
namespace {

// The heap keeps freed memory, which would break the budget; whole pages would waste it on small buffers.
constexpr std::size_t kMinMapped = std::size_t{64} << 10U;
constexpr std::size_t kMaxSpares = 4;

std::size_t size_of(const std::unique_ptr<Buffer>& buffer) { return buffer->bytes().size(); }

}  // namespace

Buffer::Buffer(std::size_t size) : bytes_(size < kMinMapped ? new std::byte[size] : os::map_pages(size), size) {}

Buffer::~Buffer() {
    if (bytes_.size() < kMinMapped) {
        delete[] bytes_.data();
    } else {
        os::unmap_pages(bytes_.data(), bytes_.size());
    }
}

BufferPool::BufferPool(std::size_t budget) : budget_(budget) { spare_.reserve(kMaxSpares); }

std::shared_ptr<Buffer> BufferPool::take(std::size_t size) {
    std::unique_ptr<Buffer> buffer;
    if (const auto found = std::ranges::find(spare_, size, size_of); found != spare_.end()) {
        buffer = std::move(*found);
        spare_.erase(found);
    } else {
        while (size > budget_ - held_ && !spare_.empty()) free_oldest_spare();
        if (size > budget_ - held_) throw std::bad_alloc();
        buffer = std::make_unique<Buffer>(size);
        held_ += size;
    }
    return {buffer.release(), [this](Buffer* returned) {
                if (spare_.size() == kMaxSpares) free_oldest_spare();
                spare_.emplace_back(returned);
            }};
}

bool BufferPool::prepare(std::size_t size) {
    if (size > budget_ - held_ || std::ranges::count(spare_, size, size_of) > 0) return false;
    std::ranges::fill(take(size)->bytes(), std::byte{0});
    return true;
}

void BufferPool::free_oldest_spare() {
    held_ -= size_of(spare_.front());
    spare_.erase(spare_.begin());
}

}  // namespace reprise::store
