// Whatever clients do, and however little memory there is, logits equal those of a cold run.
// REPRISE_TEST_MODELS names the folder of tiny models; REPRISE_TEST_SEEDS is the number of seeds.
#include <gtest/gtest.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cmath>

#include "../environment.h"
#include "../unit/cache_folder.h"
#include "clients.h"
#include "faults.h"
#include "scheduler/worker.h"
#include "store/disk_store.h"

namespace reprise::testing {
namespace {

constexpr double kTolerance = 1e-4;
constexpr int kRequests = 40;

engine::Model load(const std::string& family) {
    return engine::Model(
        {.path = environment("REPRISE_TEST_MODELS", "build/models") + "/" + family + ".gguf", .gpu_layers = 0});
}

// The seed picks the pressure: few cells, few sequences, little RAM, or none of these.
engine::ContextSettings context_settings(unsigned seed) {
    return {.size = std::array{768, 1024, 512}.at(seed % 3),
            .batch = 128,
            .micro_batch = 64,
            .sequences = std::array{3, 4, 1, 2}.at(seed % 4),
            .threads = 1,
            .flash_attention = engine::FlashAttention::off,
            .key_type = "f32",
            .value_type = "f32"};
}

scheduler::Settings scheduler_settings(unsigned seed, const StateShape& shape) {
    const std::size_t conversation = shape.span.of(500) + (2 * shape.whole_checkpoint_bytes());
    return {.cache_bytes = conversation * std::array{3, 100, 6, 1, 10}.at(seed % 5),
            // Dear copies keep idle sequences in the context; cheap ones move them out.
            .pinned_costs = {.token = 0.004, .split = 0.005, .byte = seed % 2 == 0 ? 1e-11 : 1e-7}};
}

struct Outcome {
    double error = 0;
    int prompt = 0;
    int reused = 0;
    int cancelled = 0;
    int parked = 0;
    int evicted = 0;
    int failed = 0;
};

// Until the clients have made `requests` in all.
void serve(scheduler::Scheduler& scheduler, Clients& clients, int requests) {
    while (count(clients.made) < requests) {
        for (int burst = clients.between(1, 4); burst > 0; --burst) scheduler.submit(clients.next_request());
        for (int steps = clients.chance(0.5) ? clients.between(1, 10) : kEndless; steps > 0 && scheduler.has_work();
             --steps) {
            scheduler.step();
        }
        while (!scheduler.has_work() && clients.chance(0.7)) scheduler.tidy();
    }
    while (scheduler.has_work()) scheduler.step();
}

class Exactness : public ::testing::TestWithParam<std::string> {
protected:
    void SetUp() override {
        spdlog::set_default_logger(std::make_shared<spdlog::logger>("test", warnings_));
        spdlog::set_level(spdlog::level::warn);
    }

    // A failed save or restore only costs time, so the logits would not show it.
    void TearDown() override { EXPECT_EQ(warnings(), std::vector<std::string>()); }

    std::vector<std::string> warnings() const { return warnings_->last_formatted(); }

    void play(unsigned seed, Outcome& outcome, std::optional<Operation> failing = std::nullopt) const {
        SCOPED_TRACE("seed " + std::to_string(seed));
        engine::Context context(model_, context_settings(seed));
        const scheduler::Settings settings = scheduler_settings(seed, context.shape());
        scheduler::Scheduler scheduler(context, settings);
        Clients clients(seed, context.size());
        std::optional<Failures> failures;
        if (failing) failures.emplace(*failing, *failing == Operation::compute ? 97 : 5);
        serve(scheduler, clients, kRequests);
        scheduler.submit(clients.crowding_request());
        scheduler.submit(clients.crowding_request());
        while (scheduler.has_work()) scheduler.step();
        failures.reset();
        judge(clients, settings.cache_bytes, outcome);
    }

    void judge(const Clients& clients, std::size_t budget, Outcome& outcome) const {
        engine::ContextSettings settings = context_settings(1);
        settings.sequences = 1;
        settings.batch = settings.size;
        engine::Context cold(model_, settings);
        for (const auto& request : clients.made) {
            const scheduler::Report& report = request->report;
            EXPECT_TRUE(request->ended);
            EXPECT_LE(report.cache_bytes, budget);
            EXPECT_TRUE(report.error || report.cancelled || report.context_full ||
                        request->logits.size() == request->reply.size());
            outcome.error = std::max(outcome.error, error_of(*request, cold));
            outcome.prompt += report.prompt;
            outcome.reused += report.reused;
            outcome.failed += report.error ? 1 : 0;
            outcome.parked += report.parked;
            outcome.cancelled += report.cancelled ? 1 : 0;
            outcome.evicted += report.cause == scheduler::Waste::evicted ? 1 : 0;
        }
    }

    static double error_of(const Recorder& request, engine::Context& cold) {
        double error = 0;
        cold.clear(0);
        for (std::size_t i = 0; i < request.logits.size(); ++i) {
            const TokenSpan tokens = i == 0 ? TokenSpan(request.prompt) : TokenSpan(request.reply).subspan(i - 1, 1);
            cold.decode(std::array{engine::Feed{.sequence = 0, .tokens = tokens, .wants_logits = true}});
            const std::span<const float> expected = cold.logits(0);
            for (std::size_t token = 0; token < expected.size(); ++token) {
                const double gap = std::abs(expected[token] - request.logits[i][token]);
                error = std::isnan(gap) ? INFINITY : std::max(error, gap);
            }
        }
        return error;
    }

    const engine::Model& model() const { return model_; }

private:
    std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> warnings_ =
        std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(8);
    engine::Model model_ = load(GetParam());
};

TEST_P(Exactness, LogitsEqualAColdRun) {
    Outcome outcome;
    const int seeds = test_seeds();
    for (int seed = 0; seed < seeds; ++seed) play(seed, outcome);
    EXPECT_LE(outcome.error, kTolerance);
    EXPECT_EQ(outcome.failed, 0);
    // The run must have been through what it claims to test.
    EXPECT_GT(outcome.reused, outcome.prompt / 4);
    EXPECT_GT(outcome.cancelled, 0);
    EXPECT_GT(outcome.parked, 0);
    EXPECT_GT(outcome.evicted, 0);
    std::cout << "largest error " << outcome.error << ", reused " << outcome.reused << " of " << outcome.prompt << '\n';
}

TEST_P(Exactness, LogitsEqualAColdRunWithClientsOnThreads) {
    engine::Context context(model(), context_settings(0));
    const std::size_t budget = scheduler_settings(2, context.shape()).cache_bytes;
    const TemporaryFolder folder;
    store::DiskStore disk(store::Layout(folder.path), "a model", 2 * budget);
    scheduler::Worker worker(context, {.cache_bytes = budget, .disk = &disk});
    // Two of them make the same requests, and so race for the same prefixes.
    std::array all = {Clients(7, context.size()), Clients(7, context.size()), Clients(8, context.size())};
    {
        std::vector<std::jthread> threads;
        threads.reserve(all.size());
        for (Clients& clients : all) {
            threads.emplace_back([&] {
                while (count(clients.made) < kRequests / 5) {
                    worker.submit({clients.next_request()});
                    clients.made.back()->ended.wait(false);
                }
            });
        }
    }
    Outcome outcome;
    for (const Clients& clients : all) judge(clients, budget, outcome);
    EXPECT_LE(outcome.error, kTolerance);
    EXPECT_EQ(outcome.failed, 0);
    EXPECT_GT(outcome.reused, 0);
}

class Restarts : public Exactness {
protected:
    // Each start has another context, as when a user changes -c or -np. Returns the tokens that came from the disk.
    int play_across_starts(unsigned seed, Outcome& outcome) const {
        SCOPED_TRACE("seed " + std::to_string(seed));
        const TemporaryFolder folder;
        Clients clients(seed, 512);
        int from_disk = 0;
        std::size_t most_ram = 0;
        for (unsigned start = 0; start < 4; ++start) {
            engine::Context context(model(), context_settings(seed + start));
            scheduler::Settings settings = scheduler_settings(3 * (seed + start), context.shape());
            const std::size_t conversation = scheduler_settings(3, context.shape()).cache_bytes;
            store::DiskStore disk(store::Layout(folder.path), "a model", conversation * (seed % 2 == 0 ? 100 : 5));
            settings.disk = &disk;
            settings.pinned_costs.read = 1e-10;
            most_ram = std::max(most_ram, settings.cache_bytes);

            scheduler::Scheduler scheduler(context, settings);
            const int first = count(clients.made);
            serve(scheduler, clients, first + (kRequests / 3));
            for (int i = first; i < count(clients.made); ++i)
                from_disk += std::max(0, clients.made[i]->report.reused - clients.known_since(first, i));
            if (start != 1) scheduler.flush();
        }
        for (int i = 0; i < count(clients.made); ++i)
            EXPECT_LE(clients.made[i]->report.known, clients.known_since(0, i));
        judge(clients, most_ram, outcome);
        return from_disk;
    }
};

TEST_P(Restarts, LogitsEqualAColdRunAndScopesStayApart) {
    Outcome outcome;
    int from_disk = 0;
    for (int seed = 0; seed < (test_seeds() + 1) / 2; ++seed) from_disk += play_across_starts(seed, outcome);
    EXPECT_LE(outcome.error, kTolerance);
    EXPECT_EQ(outcome.failed, 0);
    EXPECT_GT(from_disk, 200);
    std::cout << "largest error " << outcome.error << ", " << from_disk << " tokens from earlier starts\n";
}

class Sensitivity : public Exactness {};

TEST_P(Sensitivity, ACheckpointOneTokenOffIsCaught) {
    const LateCheckpoints fault(model(), context_settings(1));
    Outcome outcome;
    play(1, outcome);
    EXPECT_GT(outcome.error, 100 * kTolerance);
}

class Recovery : public Exactness {
protected:
    void TearDown() override { EXPECT_NE(warnings(), std::vector<std::string>()); }

    // Returns how many requests failed.
    int play_with_failing(Operation operation) const {
        Outcome outcome;
        play(1, outcome, operation);
        EXPECT_LE(outcome.error, kTolerance);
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

std::string family_name(const ::testing::TestParamInfo<std::string>& info) {
    return info.param == "gpt-oss" ? "gpt_oss" : info.param;
}

INSTANTIATE_TEST_SUITE_P(Families, Exactness,
                         ::testing::Values("qwen35", "qwen35moe", "gemma4", "gpt-oss", "jamba", "qwen3"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, Restarts, ::testing::Values("qwen35", "jamba", "gemma4", "gpt-oss", "qwen3"),
                         family_name);
INSTANTIATE_TEST_SUITE_P(Families, Sensitivity, ::testing::Values("qwen35", "jamba", "gemma4", "gpt-oss"), family_name);
INSTANTIATE_TEST_SUITE_P(Families, Recovery, ::testing::Values("qwen35", "gemma4", "qwen3"), family_name);

}  // namespace
}  // namespace reprise::testing
