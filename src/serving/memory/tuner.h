// Searches the few tunings that may pay. It needs no device: all times come from one function.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "serving/memory/tuning.h"

namespace reprise::serving {

// In tokens a second.
struct Speeds {
    double prefill = 0;
    double decode = 0;

    // The seconds of a coding agent's usual turn.
    double turn() const;
};

// The choices to try.
struct Choices {
    bool expert_cache = false;
    bool dense_first = false;
    bool pinned_weights = false;
    int largest_micro_batch = 0;  // Zero leaves the micro-batch as it is.
};

class Tuner {
public:
    // Returns nothing for a tuning that cannot be used.
    using Measure = std::function<std::optional<Speeds>(const Tuning&)>;

    explicit Tuner(Measure measure) : measure_(std::move(measure)) {}

    // Changes one choice at a time, and keeps a change if a turn gets clearly faster. No tuning is measured twice.
    Tuning improve(Tuning best, const Choices& choices);
    std::optional<Speeds> speeds_of(const Tuning& tuning);
    // The most measurements that improve() can take.
    static int most_trials(const Choices& choices);

private:
    bool try_out(Tuning& best, const Tuning& tried);
    bool try_micro_batch(Tuning& best, int size);
    void try_small_micro_batches(Tuning& best, const Choices& choices);

    Measure measure_;
    std::map<Tuning, std::optional<Speeds>> measured_;
};

}  // namespace reprise::serving
