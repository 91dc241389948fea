// Whatever clients do, and however little memory there is, logits equal those of a cold run.
#include "exactness.h"

#include "../unit/cache_folder.h"
#include "store/disk_store.h"

namespace reprise::testing {
namespace {

TEST_P(Exactness, LogitsEqualAColdRun) {
    Outcome outcome;
    const int seeds = test_seeds();
    for (int seed = 0; seed < seeds; ++seed) play(seed, outcome);
    EXPECT_LE(outcome.error, tolerance());
    EXPECT_EQ(outcome.failed, 0);
    // The run must have been through what it claims to test.
    EXPECT_GT(outcome.reused, outcome.prompt / 4);
    EXPECT_GT(outcome.cancelled, 0);
    EXPECT_GT(outcome.swapped_out, 0);
    EXPECT_GT(outcome.evicted, 0);
    std::cout << "largest error " << outcome.error << ", reused " << outcome.reused << " of " << outcome.prompt << '\n';
}

TEST_P(Exactness, LogitsEqualAColdRunWithClientsOnThreads) {
    engine::Context context(model(), context_settings(0));
    const std::size_t budget = scheduler_settings(2, context.shape()).cache.ram_bytes;
    const TemporaryFolder folder;
    store::DiskStore disk(store::Layout(folder.path), "a model", 2 * budget);
    scheduler::EngineThread engine_thread(context, {.cache = {.ram_bytes = budget, .disk = &disk}});
    // Two of them make the same requests, and so race for the same prefixes.
    std::array all = {Clients(7, context.size()), Clients(7, context.size()), Clients(8, context.size())};
    {
        std::vector<std::jthread> threads;
        threads.reserve(all.size());
        for (Clients& clients : all) {
            threads.emplace_back([&] {
                while (count(clients.made) < kRequests / 5) {
                    engine_thread.submit({clients.next_request()});
                    clients.made.back()->ended.wait(false);
                }
            });
        }
    }
    Outcome outcome;
    for (const Clients& clients : all) judge(clients, budget, outcome);
    EXPECT_LE(outcome.error, tolerance());
    EXPECT_EQ(outcome.failed, 0);
    EXPECT_GT(outcome.reused, 0);
}

class Restarts : public Exactness {
protected:
    // Each start has another context, as when a user changes -c or -np. Returns the tokens that came from the disk.
    int play_across_starts(unsigned seed, Outcome& outcome) const {
        SCOPED_TRACE("seed " + std::to_string(seed));
        const TemporaryFolder folder;
        Clients clients(seed, 512, album_for(seed));
        int from_disk = 0;
        std::size_t max_ram = 0;
        for (unsigned start = 0; start < 4; ++start) {
            engine::Context context(model(), context_settings(seed + start));
            scheduler::Settings settings = scheduler_settings(3 * (seed + start), context.shape());
            const std::size_t conversation = scheduler_settings(3, context.shape()).cache.ram_bytes;
            store::DiskStore disk(store::Layout(folder.path), "a model", conversation * (seed % 2 == 0 ? 100 : 5));
            settings.cache.disk = &disk;
            settings.cache.pinned_costs.read = 1e-10;
            max_ram = std::max(max_ram, settings.cache.ram_bytes);

            scheduler::Scheduler scheduler(context, settings);
            const int first = count(clients.made);
            serve(scheduler, clients, first + (kRequests / 3));
            for (int i = first; i < count(clients.made); ++i)
                from_disk += std::max(0, clients.made[i]->report.reused - clients.known_since(first, i));
            if (start != 1) scheduler.flush();
        }
        for (int i = 0; i < count(clients.made); ++i)
            EXPECT_LE(clients.made[i]->report.known, clients.known_since(0, i));
        judge(clients, max_ram, outcome);
        return from_disk;
    }
};

TEST_P(Restarts, LogitsEqualAColdRunAndScopesStayApart) {
    Outcome outcome;
    int from_disk = 0;
    for (int seed = 0; seed < (test_seeds() + 1) / 2; ++seed) from_disk += play_across_starts(seed, outcome);
    EXPECT_LE(outcome.error, tolerance());
    EXPECT_EQ(outcome.failed, 0);
    EXPECT_GT(from_disk, 200);
    std::cout << "largest error " << outcome.error << ", " << from_disk << " tokens from earlier starts\n";
}

class WholeStates : public Restarts {};

TEST_P(WholeStates, LogitsEqualAColdRun) {
    const NoRangedCopies fault;
    ASSERT_TRUE(engine::Context(model(), context_settings(0)).shape().whole);
    Outcome outcome;
    play(1, outcome);
    EXPECT_GT(play_across_starts(0, outcome), 50);
    EXPECT_LE(outcome.error, tolerance());
    EXPECT_EQ(outcome.failed, 0);
    EXPECT_GT(outcome.swapped_out, 0);
}

class Sensitivity : public Exactness {};

TEST_P(Sensitivity, ACheckpointOneTokenOffIsCaught) {
    const LateCheckpoints fault(model(), context_settings(1));
    Outcome outcome;
    play(1, outcome);
    EXPECT_GT(outcome.error, kSurelyWrong);
}

class Recovery : public Exactness {
protected:
    void TearDown() override { EXPECT_NE(warnings(), std::vector<std::string>()); }

    // Returns how many requests failed.
    int play_with_failing(Operation operation) const {
        Outcome outcome;
        play(1, outcome, operation);
        EXPECT_LE(outcome.error, tolerance());
        EXPECT_GT(outcome.reused, 0);
        return outcome.failed;
    }
};

TEST_P(Recovery, AFailedSaveCostsOnlyTime) { EXPECT_EQ(play_with_failing(Operation::save), 0); }

TEST_P(Recovery, AFailedLoadCostsOnlyTime) { EXPECT_EQ(play_with_failing(Operation::load), 0); }

TEST_P(Recovery, AFailedCallEndsOnlyTheRequestsOfThatMoment) {
    const int failed = play_with_failing(Operation::compute);
    EXPECT_GT(failed, 0);
    EXPECT_LT(failed, kRequests / 2);
}

INSTANTIATE_TEST_SUITE_P(Families, Exactness,
                         ::testing::Values("qwen35", "qwen35moe", "qwen3next", "gemma4", "gpt-oss", "jamba", "qwen3"),
                         family_name);
INSTANTIATE_TEST_SUITE_P(Families, Restarts, ::testing::Values("qwen35", "jamba", "gemma4", "gpt-oss", "qwen3"),
                         family_name);
INSTANTIATE_TEST_SUITE_P(Families, WholeStates, ::testing::Values("qwen35"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, Sensitivity, ::testing::Values("qwen35", "jamba", "gemma4", "gpt-oss"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, Recovery, ::testing::Values("qwen35", "gemma4", "qwen3"), family_name);

}  // namespace
}  // namespace reprise::testing
