#pragma once

#include <functional>
#include <list>
#include <optional>

#include "base/stopwatch.h"
#include "cache/prompt.h"
#include "scheduler/sequences.h"

namespace reprise::scheduler {

// How a conversation's next prompt is expected to begin.
struct Forecast {
    cache::Prompt prompt;   // Its last token only stands for what follows, and is not computed.
    int fork = 0;           // Where it leaves the last prompt. A request that gets this far is the next turn.
    int least_work = 1;     // In tokens. With less, it is not worth a start.
    bool doubtful = false;  // Then not even its own conversation's state may be lost for it.
    // If this is set, the next prompt will begin so only after it is called, which is once all has been computed. Such
    // an offer waits for the other forecasts. The call comes from the scheduler's thread, and must not block.
    std::function<void()> on_ready;
};

// Computes forecasts while nothing else runs, the latest first. Every call must get the same sequences.
class WorkAhead {
public:
    explicit WorkAhead(engine::Context& context) : context_(context) {}

    // These pause the work.
    void add(Forecast forecast, Sequences& sequences);
    void drop_outdated(const Path& newer, Sequences& sequences);
    void clear(Sequences& sequences);

    // Computes at most `limit` tokens. Returns whether there was anything to do.
    bool advance(Sequences& sequences, int limit);
    std::int64_t computed() const { return computed_; }

private:
    // Of the first forecast.
    struct Run {
        int sequence = 0;
        cache::Marks marks;
        int reused = 0;
        int position = 0;
        Stopwatch watch;
    };

    std::optional<Run> start(const Forecast& forecast, Sequences& sequences) const;
    void load(Run& run, Sequences& sequences);
    // Gives up its sequence, which keeps what has been computed.
    void pause(Sequences& sequences);

    engine::Context& context_;
    std::list<Forecast> forecasts_;
    std::optional<Run> run_;
    std::int64_t computed_ = 0;
};

}  // namespace reprise::scheduler
