// The real scheduler and cache, on a fake engine and disk and a virtual clock.
#pragma once

#include <memory>
#include <vector>

#include "fake_disk.h"
#include "fake_engine.h"
#include "floor.h"
#include "scheduler/scheduler.h"

namespace reprise::simulation {

struct Setup {
    Profile profile;
    int context = 131072;
    int sequences = 4;
    int extra_spares = 0;
    std::vector<engine::ContextStage> stages;
    std::size_t ram = 8 * kGiB;
    Drive drive;
    cache::Ranking ranking = cache::by_worth;
    bool checks_invariants = true;  // After every step.
};

// Plain LRU, to compare with.
double by_last_use(const cache::Candidate& candidate);

struct Turn {
    double pause = 0;  // Seconds since the client's last reply, or since the play began.
    cache::Prompt prompt;
    Tokens reply;  // What the model says before it ends its turn.
};
using Client = std::vector<Turn>;

// How a turn went.
struct Answer {
    scheduler::Report report;
    int floor = 0;
    double sent = 0;
    std::vector<double> token_times;
    int context = 0;    // Its size when the reply ended.
    double saving = 0;  // The seconds for which state went to the host before the first token.

    int wasted() const { return report.computed - floor; }
};

// Only one may exist at a time, since it takes over the log.
class Simulation {
public:
    explicit Simulation(const Setup& setup);
    Simulation(const Simulation&) = delete;
    Simulation& operator=(const Simulation&) = delete;
    ~Simulation();

    // Runs the clients side by side, and lets the server tidy up. Returns the answers in the order of their requests.
    // Throws if logits come from other tokens than the client's, or the server logs a warning.
    std::vector<Answer> play(const std::vector<Client>& clients);
    // A new server on the same disk. Unless it is `orderly`, the old one gets no time to write.
    void restart(bool orderly);

    const Clock& clock() const { return clock_; }
    const FakeDisk::Traffic& disk() const { return disk_.traffic(); }
    const Floor& floor() const { return floor_; }

private:
    class Caller;
    class Warnings;

    void start();
    void check() const;
    void idle_until(double time);

    Setup setup_;
    std::unique_ptr<Warnings> warnings_;
    Clock clock_;
    Contents contents_;
    Floor floor_;
    FakeDisk disk_;
    engine::Model model_{{}};
    std::unique_ptr<engine::Context> context_;
    std::unique_ptr<scheduler::Scheduler> scheduler_;
};

}  // namespace reprise::simulation
