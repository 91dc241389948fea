// Admission and batching, on jobs that are made by hand.
#include "scheduler/admission.h"

#include <gtest/gtest.h>

#include <numeric>

#include "fake_engine.h"
#include "kv/kv_manager.h"
#include "scheduler/batching.h"

namespace reprise::scheduler {
namespace {

constexpr cache::Costs kCosts{.token = 0.001, .split = 0.01, .short_split = 0.01, .byte = 1e-10};
constexpr StateShape kShape = simulation::kQwen.shape;
constexpr int kMicroBatch = 512;

// Its prompt is `shared` tokens that all jobs have, and then its own.
Job& add_job(Jobs& jobs, int id, int shared, int own, int position = 0) {
    Job& job = jobs.emplace_back();
    Tokens& tokens = job.request.prompt.tokens;
    tokens.resize(shared + own, 100000 + id);
    std::iota(tokens.begin(), tokens.begin() + shared, 0);
    job.report.id = id;
    job.position = position;
    return job;
}

bool waits(const Job& job, Jobs& running) {
    return waits_for_shared_prefix(job, {}, running, {kShape, kCosts, kMicroBatch});
}

TEST(Admission, AJobWaitsForALongSharedPrefixAndAsksForACheckpointThere) {
    Jobs running;
    Jobs waiting;
    const Job& first = add_job(running, 1, 3000, 500, 100);
    EXPECT_TRUE(waits(add_job(waiting, 2, 3000, 50), running));
    ASSERT_EQ(first.hints.size(), 1);
    EXPECT_EQ(first.hints[0].position, 3000);
    EXPECT_EQ(first.awaited, 3000);
}

TEST(Admission, AJobDoesNotWaitForAPrefixThatIsShortPassedOrNotForIt) {
    Jobs running;
    Jobs waiting;
    Job& first = add_job(running, 1, 3000, 500);
    EXPECT_FALSE(waits(add_job(waiting, 2, 3, 50), running));
    Job& second = add_job(waiting, 3, 3000, 50);
    second.request.prompt.scope = "another user";
    EXPECT_FALSE(waits(second, running));
    second.request.prompt.scope = "";
    first.request.prompt.is_cached = false;
    EXPECT_FALSE(waits(second, running));
    first.request.prompt.is_cached = true;
    first.position = 3000;
    EXPECT_FALSE(waits(second, running));
    EXPECT_TRUE(first.hints.empty());
}

TEST(Admission, AJobWithoutRoomIsPassedOnlyWhileAnOlderOneRuns) {
    Jobs running;
    Jobs waiting;
    const Job& job = add_job(waiting, 2, 0, 10);
    add_job(running, 3, 0, 10);
    EXPECT_TRUE(blocks_the_queue(job, running));
    add_job(running, 1, 0, 10);
    EXPECT_FALSE(blocks_the_queue(job, running));
}

TEST(Admission, OnlyAMuchShorterJobPreemptsAndOnlyAPrefillThatHasAdvanced) {
    Jobs running;
    Jobs waiting;
    add_job(running, 1, 0, 2000);
    Job& longest = add_job(running, 2, 0, 20000, 1000);
    const auto victim_of = [&](int tokens) {
        const auto victim = find_preemptable(add_job(waiting, 3, 0, tokens), running, kShape, kCosts, kMicroBatch);
        return victim == running.end() ? 0 : victim->report.id;
    };
    EXPECT_EQ(victim_of(100), 2);
    EXPECT_EQ(victim_of(6000), 0);
    longest.swapped_out_at = 990;
    EXPECT_EQ(victim_of(100), 0);
}

engine::Model fake_model(simulation::Clock& clock, simulation::Contents& contents) {
    engine::Model model({});
    *model.handle() = {.profile = simulation::kQwen, .clock = &clock, .contents = &contents};
    return model;
}

class Batching : public testing::Test {
protected:
    // A job with one token left is taken to decode.
    void run(int id, int tokens) {
        Job& job = add_job(running_, id, 0, tokens);
        job.lease = kv_.acquire({.prompt = job.path()});
        job.report.generated = tokens == 1 ? 1 : 0;
    }

    // Returns each job of the next batch with its tokens.
    std::vector<std::pair<int, int>> next() {
        std::vector<std::pair<int, int>> items;
        for (const BatchItem& item : batcher_.next(running_, kCosts))
            items.emplace_back(item.job->report.id, item.tokens);
        return items;
    }

private:
    simulation::Clock clock_;
    simulation::Contents contents_;
    engine::Model model_ = fake_model(clock_, contents_);
    cache::CostMeter meter_{{.token = kCosts.token, .split = kCosts.split, .byte = kCosts.byte}};
    engine::Context context_{model_, {.size = 65536}};
    kv::KvManager kv_{context_, meter_, {}};
    Batcher batcher_{context_};
    Jobs running_;
};

TEST_F(Batching, ShortPrefillsGoFirstAndALongOneJoinsOnlyIfItEnds) {
    run(1, 20000);
    run(2, 60);
    run(3, 40);
    EXPECT_EQ(next(), (std::vector<std::pair<int, int>>{{3, 40}, {2, 60}}));
}

TEST_F(Batching, BesideAReplyAChunkLastsAQuarterSecondAndTheReplyThenGetsHalfAsLong) {
    run(1, 1);
    run(2, 20000);
    EXPECT_EQ(next(), (std::vector<std::pair<int, int>>{{1, 1}, {2, 250}}));
    int alone = 0;
    while (next().size() == 1) ++alone;
    EXPECT_NEAR(alone * kCosts.call(1), 0.5 * kCosts.call(250), kCosts.call(1));
}

}  // namespace
}  // namespace reprise::scheduler
