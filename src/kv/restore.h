#pragma once

#include <chrono>
#include <future>
#include <vector>

#include "cache/cost_meter.h"
#include "cache/prefix_tree.h"
#include "engine/context.h"
#include "store/disk.h"

namespace reprise::kv {

enum class Loading : std::uint8_t { done, waiting, failed };
using Timeout = std::chrono::milliseconds;
// How long the scheduler waits for the disk when it has nothing else to do. A new request may have to wait as long.
inline constexpr Timeout kIdleTimeout{2};

// Carries out a plan, as far at a time as its files have been read. The plan's state is not evicted meanwhile.
//
// Only a few spans are in memory at once, outside the RAM budget, so a conversation may be larger than that budget.
class Restore {
public:
    explicit Restore(cache::RestorePlan plan);

    const cache::RestorePlan& plan() const { return plan_; }
    bool reads_disk() const;
    bool awaits_write() const;

    // Returns `failed` if a file is lost. Throws if the engine refuses.
    Loading advance(engine::Context& context, int sequence, store::Disk* disk, cache::CostMeter& meter,
                    Timeout timeout);
    // After a failure, the blob that it came at, if there are any.
    const cache::Blob* suspect() const;

private:
    struct Item {
        cache::Pin blob;
        std::future<store::Loaded> read;
        std::shared_ptr<store::Buffer> buffer;

        engine::Saved saved(int to) const;
    };

    void read_ahead(store::Disk* disk);

    cache::RestorePlan plan_;
    std::vector<Item> items_;  // The spans, then the checkpoint's parts.
    std::size_t next_ = 0;
    std::size_t asked_ = 0;
};

}  // namespace reprise::kv
