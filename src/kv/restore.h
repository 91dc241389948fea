#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <vector>

#include "cache/cost_meter.h"
#include "cache/prefix_tree.h"
#include "engine/context.h"
#include "store/disk.h"

namespace reprise::kv {

enum class RestoreStatus : std::uint8_t { done, waiting, failed };
using Timeout = std::chrono::milliseconds;
// With nothing to compute, the engine thread sleeps this long before it looks at the disk and its inbox again.
inline constexpr Timeout kIdleTimeout{2};

// Loads a plan's state into a sequence, as far at a time as its files have been read. That state is pinned meanwhile.
//
// Only a few blocks are in memory at once, outside the RAM budget, so a conversation may be larger than that budget.
class Restore {
public:
    // Starts to read a blob that is not in RAM. It is called in the order of the plan.
    using Read = std::function<std::future<store::Loaded>(const cache::Blob&)>;

    struct Sources {
        store::Disk* disk = nullptr;  // It may be null, and only keeps the time.
        std::optional<int> spare;     // This one holds the checkpoint, which is then not loaded.
    };

    Restore(cache::RestorePlan plan, Read read);

    const cache::RestorePlan& plan() const { return plan_; }
    bool reads_disk() const;

    // Returns `failed` if a file is lost. Throws if the engine refuses.
    RestoreStatus advance(engine::Context& context, int sequence, const Sources& sources, cache::CostMeter& meter,
                          Timeout timeout);
    // After a failure, returns the blob that it came at, if there are any.
    const cache::Blob* suspect() const;

private:
    struct Item {
        cache::Pin planned;
        cache::Pin source;  // The same, except for a file that is still being written: then it is the state in RAM.
        std::future<store::Loaded> read;
        std::shared_ptr<store::Buffer> buffer;

        engine::Saved saved(int to) const;
    };

    void read_ahead();

    cache::RestorePlan plan_;
    Read read_;
    std::vector<Item> items_;  // The blocks come first, then the checkpoint's parts.
    std::size_t next_ = 0;
    std::size_t asked_ = 0;
};

}  // namespace reprise::kv
