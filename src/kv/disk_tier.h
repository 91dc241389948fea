#pragma once

#include <deque>
#include <future>

#include "cache/cost_meter.h"
#include "cache/writeback.h"
#include "kv/prefix_hash.h"
#include "kv/restore.h"
#include "store/disk.h"

namespace reprise::kv {

// Keeps the files on a disk and the tree's disk tier in step, and copies state from RAM to disk in the background.
// Without a disk it does nothing.
class DiskTier {
public:
    // Files that need more than `cells` are ignored.
    DiskTier(store::Disk* disk, cache::PrefixTree& tree, const cache::CostMeter& meter, int cells);
    DiskTier(const DiskTier&) = delete;
    DiskTier& operator=(const DiskTier&) = delete;
    ~DiskTier();

    store::Disk* disk() const { return disk_; }

    // Takes note of files that other processes have written or removed.
    void refresh() { take_listing(false); }
    // Takes note of finished writes, and removes the files that the tree has dropped.
    void collect();
    // Tells other servers, and the next start, that a path is in use.
    void touch(const cache::Node* tip);

    // Whether a write could start now.
    bool is_ready() const;
    bool wants_block(const cache::Node& node, std::size_t bytes) const { return policy_.wants_block(node, bytes); }
    // Starts to write the next thing that should be on disk, if it is ready. Returns whether there was any.
    bool write_next();
    // Waits for the oldest write, for a while or to its end. Returns whether there was any.
    bool await_write(std::optional<Timeout> timeout = std::nullopt);
    void lift_limit() { policy_.lift_limit(); }

private:
    struct Write {
        cache::Pin source;
        cache::Pin file;
        std::future<bool> written;
    };
    // A file that is booked, and is to be written if it survives eviction.
    struct Booking {
        store::FileHeader header;
        cache::BlobRef source;
        std::weak_ptr<cache::Blob> file;
    };

    void take_listing(bool even_unchanged);
    cache::BlobRef book(store::FileHeader header, const cache::BlobRef& source, std::vector<Booking>& bookings);
    Path follow_to(const cache::Node& last);
    std::vector<Booking> book_block(const cache::Node& first);
    std::vector<Booking> book_checkpoint(const cache::Node& node);
    void keep_budget();

    store::Disk* disk_;
    cache::PrefixTree& tree_;
    const cache::CostMeter& meter_;
    int cells_;
    cache::WritebackPolicy policy_;
    double clock_ = 0;  // Up to when the policy has been told of the time.
    std::deque<Write> writes_;
    PrefixHasher prefix_hasher_;
};

}  // namespace reprise::kv
