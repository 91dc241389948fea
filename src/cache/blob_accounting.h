#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "cache/blob.h"

namespace reprise::cache {

// Makes blobs, and counts the bytes of those that exist. It must outlive them.
class BlobAccounting {
public:
    BlobAccounting() = default;
    BlobAccounting(const BlobAccounting&) = delete;
    BlobAccounting& operator=(const BlobAccounting&) = delete;

    BlobRef book(int from, int to, std::size_t bytes);
    // A file has one blob, so this may return one that was booked before.
    BlobRef book_file(const std::string& name, int from, int to, std::size_t bytes);

    std::size_t bytes(Tier tier) const { return tier == Tier::ram ? in_ram_ : on_disk_; }
    bool has_file(const std::string& name) const { return files_.contains(name); }
    // Returns the files whose blobs have gone since the last call.
    std::vector<std::string> take_dropped();

private:
    std::size_t in_ram_ = 0;
    std::size_t on_disk_ = 0;
    std::unordered_map<std::string, std::weak_ptr<Blob>> files_;
    std::vector<std::string> dropped_;
};

}  // namespace reprise::cache
