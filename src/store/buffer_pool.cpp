#include "store/buffer_pool.h"

#include <algorithm>
#include <new>

#include "base/os.h"

namespace reprise::store {
namespace {

// The heap keeps freed memory, which would break the budget; whole pages would waste it on small buffers.
constexpr std::size_t kMinMapped = std::size_t{64} << 10U;
constexpr std::size_t kMaxSpares = 4;
// Pinning a smaller buffer takes longer than it can save.
constexpr std::size_t kMinPinned = std::size_t{1} << 20U;
constexpr std::size_t kMaxPinnedInAll = std::size_t{4} << 30U;

std::size_t size_of(const std::unique_ptr<Buffer>& buffer) { return buffer->bytes().size(); }

}  // namespace

Buffer::Buffer(std::size_t size) : bytes_(size < kMinMapped ? new std::byte[size] : os::map_pages(size), size) {}

Buffer::~Buffer() {
    if (is_pinned()) return;
    if (bytes_.size() < kMinMapped) {
        delete[] bytes_.data();
    } else {
        os::unmap_pages(bytes_.data(), bytes_.size());
    }
}

BufferPool::BufferPool(std::size_t budget, PinnedAllocator allocator)
    : budget_(budget), allocator_(std::move(allocator)) {
    spare_.reserve(kMaxSpares);
}

bool BufferPool::has_room(std::size_t size) const {
    std::size_t room = budget_ - held_;
    for (const auto& buffer : spare_) room += size_of(buffer);
    return size <= room;
}

std::shared_ptr<Buffer> BufferPool::take(std::size_t size) {
    std::unique_ptr<Buffer> buffer;
    if (const auto found = std::ranges::find(spare_, size, size_of); found != spare_.end()) {
        buffer = std::move(*found);
        spare_.erase(found);
    } else {
        make_room(size);
        buffer = allocate(size);
        held_ += size;
    }
    return {buffer.release(), [this](Buffer* returned) {
                if (spare_.size() == kMaxSpares) free_oldest_spare();
                spare_.emplace_back(returned);
            }};
}

std::shared_ptr<Buffer> BufferPool::adopt(const std::shared_ptr<Buffer>& buffer) {
    make_room(buffer->bytes().size());
    held_ += buffer->bytes().size();
    return {buffer.get(), [this, buffer](Buffer* /*returned*/) { held_ -= buffer->bytes().size(); }};
}

void BufferPool::make_room(std::size_t size) {
    while (size > budget_ - held_ && !spare_.empty()) free_oldest_spare();
    if (size > budget_ - held_) throw std::bad_alloc();
}

std::unique_ptr<Buffer> BufferPool::allocate(std::size_t size) {
    if (allocator_ && size >= kMinPinned && pinned_ + size <= kMaxPinnedInAll) {
        if (std::shared_ptr<std::byte> memory = allocator_(size)) {
            pinned_ += size;
            return std::make_unique<Buffer>(std::move(memory), size);
        }
        allocator_ = nullptr;  // The driver would complain of each further try.
    }
    return std::make_unique<Buffer>(size);
}

bool BufferPool::prepare(std::size_t size) {
    if (size > budget_ - held_ || std::ranges::count(spare_, size, size_of) > 0) return false;
    std::ranges::fill(take(size)->bytes(), std::byte{0});
    return true;
}

void BufferPool::free_oldest_spare() {
    held_ -= size_of(spare_.front());
    pinned_ -= spare_.front()->is_pinned() ? size_of(spare_.front()) : 0;
    spare_.erase(spare_.begin());
}

}  // namespace reprise::store
