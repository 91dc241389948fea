#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace reprise::cache {

enum class Tier : std::uint8_t { ram, disk };

// Saved state for the positions [from, to), in one tier. Its bytes count against that tier's budget from before they
// are copied until the last reference goes.
struct Blob {
    int from = 0;
    int to = 0;
    std::size_t bytes = 0;
    int pins = 0;  // A restore or a write is reading it, so evicting it would free nothing.

    // These are for a blob in RAM.
    std::shared_ptr<void> content;   // The cache does not look inside. It is null until the state is copied.
    std::weak_ptr<Blob> on_disk_as;  // This is its file, if it has been written.

    // These are for a blob on disk.
    std::string file;
    std::weak_ptr<Blob> source;  // While the file is being written, this is its state in RAM.
    bool stranded = false;       // A file before it is missing. That may come back, so this one is left where it is.

    bool on_disk() const { return !file.empty(); }
};
using BlobRef = std::shared_ptr<Blob>;

// Keeps a blob from being evicted.
class Pin {
public:
    explicit Pin(BlobRef blob) : blob_(std::move(blob)) { ++blob_->pins; }
    Pin(Pin&&) = default;
    Pin& operator=(Pin&&) = delete;
    ~Pin() {
        if (blob_) --blob_->pins;
    }

    Blob* get() const { return blob_.get(); }

private:
    BlobRef blob_;
};

}  // namespace reprise::cache
