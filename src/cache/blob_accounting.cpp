#include "cache/blob_accounting.h"

namespace reprise::cache {

BlobRef BlobAccounting::book(int from, int to, std::size_t bytes) {
    in_ram_ += bytes;
    return {new Blob{.from = from, .to = to, .bytes = bytes}, [this](const Blob* blob) {
                in_ram_ -= blob->bytes;
                delete blob;
            }};
}

BlobRef BlobAccounting::book_file(const std::string& name, int from, int to, std::size_t bytes) {
    if (const auto known = files_.find(name); known != files_.end()) return known->second.lock();
    on_disk_ += bytes;
    BlobRef booked(new Blob{.from = from, .to = to, .bytes = bytes, .file = name}, [this](const Blob* blob) {
        on_disk_ -= blob->bytes;
        files_.erase(blob->file);
        if (!blob->stranded) dropped_.push_back(blob->file);
        delete blob;
    });
    files_.emplace(name, booked);
    return booked;
}

std::vector<std::string> BlobAccounting::take_dropped() {
    std::erase_if(dropped_, [this](const std::string& name) { return has_file(name); });
    return std::exchange(dropped_, {});
}

}  // namespace reprise::cache
