#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/progress_bar.h"
#include "explain/loops.h"
#include "explain/prefill_pace.h"
#include "explain/watch.h"

namespace reprise::explain {

struct ProgressSettings {
    int seconds = 5;  // A request gets a line after this much silence. Zero is for neither lines nor bars.
    bool has_bars = true;
};

// The settings are process-wide, like the log. Call it before there are threads.
void configure_progress(const ProgressSettings& settings);

// Tells of one model's requests while they are under way: their starts, their progress and their loops. Only the
// model's finisher may use it, which keeps these lines in order with those of the requests' ends.
class ProgressLog {
public:
    struct Facts {
        std::string model;  // Empty if it has no name but its file's.
        LoopSettings settings;
        bool has_looped = false;  // An earlier part of the reply has been warned of.
    };

    // A request that is never submitted is forgotten when its watch is destroyed.
    void add(const std::shared_ptr<Watch>& watch, Facts facts);
    // Logs the request's start or its loop, if that is news.
    void look_at(Watch& watch);
    // Looks at it for the last time. Returns whether it has looped.
    bool remove(Watch& watch);
    // Looks at every request, logs the progress that is due, and redraws the bars. Call it about once a second.
    void update();

private:
    struct Entry {
        std::weak_ptr<Watch> watch;
        Facts facts;
        Watch::State state;
        PrefillPace pace;
        std::string reply;  // Only its end is kept.
        Stopwatch age;
        double last_line = 0;  // Its age when the log last told of it.
        ProgressBar bar;

        bool is_due() const;
    };

    static void look_for_loop(Entry& entry, Watch& watch);
    static void show_progress(std::uint64_t id, Entry& entry);
    void show_queue();

    std::map<std::uint64_t, Entry> entries_;
    ProgressBar queue_bar_;
};

}  // namespace reprise::explain
