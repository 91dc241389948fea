#pragma once

#include <list>
#include <map>
#include <optional>

#include "base/stopwatch.h"
#include "cache/predicted_prompt.h"
#include "kv/kv_manager.h"

namespace reprise::scheduler {

// Prefills predicted prompts while no request runs, the latest first.
class IdlePrefill {
public:
    explicit IdlePrefill(kv::KvManager& kv) : kv_(kv) {}

    // These three pause the work, and so end its lease.
    void add(cache::PredictedPrompt predicted);
    void drop_outdated(const Path& newer);
    void clear();

    // Prefills at most `limit` tokens. Returns whether there was anything to do.
    bool advance(int limit);
    std::int64_t computed() const { return computed_; }
    // Returns the tokens that were prefilled for a scope since its last claim.
    int claim(const Scope& scope);

private:
    // The work on the first prediction.
    struct Run {
        kv::Lease lease;
        cache::CheckpointHints hints;
        int reused = 0;
        int position = 0;
        Stopwatch watch;
    };

    // Returns false if the start has to wait for the disk. It leaves `run_` empty if there is nothing worth doing.
    bool start(const cache::PredictedPrompt& predicted);
    void pause();

    kv::KvManager& kv_;
    std::list<cache::PredictedPrompt> predictions_;
    std::optional<Run> run_;
    std::int64_t computed_ = 0;
    std::map<Scope, int> unclaimed_;
};

}  // namespace reprise::scheduler
