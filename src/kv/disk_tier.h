#pragma once

#include <deque>
#include <future>

#include "cache/cost_meter.h"
#include "cache/writeback.h"
#include "kv/prefix_hash.h"
#include "kv/restore.h"
#include "kv/settings.h"

namespace reprise::kv {

// Keeps a disk's files and the tree's disk tier in step, and starts the writes from RAM, which the disk's own thread
// carries out. It is private to kv/. Without a disk it does nothing.
class DiskTier {
public:
    // Files that need more than `cells` are ignored.
    DiskTier(const Settings& settings, cache::PrefixTree& tree, const cache::CostMeter& meter, int cells);
    DiskTier(const DiskTier&) = delete;
    DiskTier& operator=(const DiskTier&) = delete;
    ~DiskTier();

    store::Disk* disk() const { return disk_; }
    cache::WritebackPolicy& policy() { return policy_; }

    // Takes note of files that other processes have written or removed.
    void refresh() { take_listing(false); }
    // Takes note of finished writes, and removes the files that the tree has dropped.
    void collect();
    // Tells other servers, and the next start, that a path is in use.
    void touch(const cache::Node* tip);

    // Whether a write could start now.
    bool is_ready() const;
    // Whether the oldest write has taken so long that nothing should wait for it any more.
    bool is_stalled() const;
    // Whether writes are under way, and likely to end soon.
    bool is_writing() const { return !writes_.empty() && !is_stalled(); }
    // The writes that are under way pin this many bytes in RAM.
    std::size_t bytes_in_flight() const { return bytes_in_flight_; }

    // These start a write and return whether they did. The second takes the next one on the way to a node's state,
    // whether it is that one's turn or not.
    bool write_next();
    bool write_now(const cache::Node& node);
    // Waits for the oldest write, at most for `timeout`. Returns whether there was any.
    bool await_write(Timeout timeout);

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
    bool start(const std::optional<cache::Writeback>& writeback);
    cache::BlobRef book(store::FileHeader header, const cache::BlobRef& source, std::vector<Booking>& bookings);
    Path follow_to(const cache::Node& last);
    std::vector<Booking> book_block(const cache::Node& first);
    std::vector<Booking> book_checkpoint(const cache::Node& node);
    void keep_budget();

    store::Disk* disk_;
    cache::PrefixTree& tree_;
    const cache::CostMeter& meter_;
    int cells_;
    std::size_t ram_budget_;
    cache::WritebackPolicy policy_;
    double clock_ = 0;         // The policy has been told of the time up to here.
    double oldest_began_ = 0;  // The oldest write got the disk at this time.
    std::deque<Write> writes_;
    std::size_t bytes_in_flight_ = 0;
    PrefixHasher prefix_hasher_;
};

}  // namespace reprise::kv
