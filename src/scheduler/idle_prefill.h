#pragma once

#include <list>
#include <optional>

#include "base/stopwatch.h"
#include "cache/predicted_prompt.h"
#include "kv/kv_manager.h"

namespace reprise::scheduler {

// Computes forecasts while nothing else runs, the latest first. Every call must get the same sequences.
class IdlePrefill {
public:
    explicit IdlePrefill(engine::Context& context) : context_(context) {}

    // These pause the work.
    void add(cache::PredictedPrompt predicted, kv::KvManager& sequences);
    void drop_outdated(const Path& newer, kv::KvManager& sequences);
    void clear(kv::KvManager& sequences);

    // Computes at most `limit` tokens. Returns whether there was anything to do.
    bool advance(kv::KvManager& sequences, int limit);
    std::int64_t computed() const { return computed_; }

private:
    // Of the first forecast.
    struct Run {
        int sequence = 0;
        cache::CheckpointHints hints;
        int reused = 0;
        int position = 0;
        Stopwatch watch;
    };

    std::optional<Run> start(const cache::PredictedPrompt& predicted, kv::KvManager& sequences) const;
    void load(Run& run, kv::KvManager& sequences);
    // Gives up its sequence, which keeps what has been computed.
    void pause(kv::KvManager& sequences);

    engine::Context& context_;
    std::list<cache::PredictedPrompt> predictions_;
    std::optional<Run> run_;
    std::int64_t computed_ = 0;
};

}  // namespace reprise::scheduler
