#include <gtest/gtest.h>

#include <cmath>

#include "serving/memory/plan.h"
#include "serving/memory/tuner.h"

namespace reprise::serving {
namespace {

constexpr int kLayers = 41;  // With the output.
constexpr MemoryPlan kWanted{.context = 131072,
                             .sequences = 4,
                             .gpu_layers = kLayers,
                             .gpu_feed_forward = kLayers - 1,
                             .head = 1,
                             .rollback = 3,
                             .device_checkpoints = 8};
constexpr Leeway kDense{.drops_sequences = true,
                        .drops_head = true,
                        .moves_layers = true,
                        .drops_checkpoints = true,
                        .cheap_checkpoints = 500};

Leeway with_experts() {
    Leeway leeway = kDense;
    leeway.moves_experts = true;
    return leeway;
}

// In MiB. A layer has 100 of attention's weights, 400 of feed-forward ones, and one for each 512 tokens.
double size_of(const MemoryPlan& plan) {
    const double states = 50.0 * (plan.sequences + 1 + plan.device_checkpoints) * (1 + plan.rollback);
    return (plan.gpu_layers * (100 + (plan.context / 512.0))) +
           (std::min(plan.gpu_layers, plan.gpu_feed_forward) * 400) + (plan.head * 1000) +
           (states * plan.gpu_layers / kLayers) + plan.expert_cache_mib;
}

MemoryPlan plan_for(int room, const Leeway& leeway, const MemoryPlan& wanted = kWanted) {
    int trials = 0;
    const MemoryPlan plan = plan_memory(wanted, leeway, [&](const MemoryPlan& tried) {
        ++trials;
        return size_of(tried) - room;
    });
    EXPECT_LE(trials, 26) << room;
    return plan;
}

TEST(MemoryPlan, FitsAndKeepsToItsOrderInAnyRoom) {
    for (const Leeway& leeway : {kDense, with_experts()}) {
        EXPECT_EQ(plan_for(40000, leeway), kWanted);
        for (int room = 0; room < size_of(kWanted); room += 37) {
            SCOPED_TRACE(room);
            MemoryPlan plan = plan_for(room, leeway);
            ASSERT_LE(size_of(plan), room);
            ASSERT_GE(plan.context, kShortContext);
            const bool uses_cpu = plan.gpu_layers < kLayers || plan.gpu_feed_forward < kLayers - 1;
            ASSERT_TRUE(!leeway.moves_experts || plan.context >= kAgentContext || plan.gpu_feed_forward == 0);
            ASSERT_TRUE(!uses_cpu || plan.head == 0);
            ASSERT_EQ(plan.head > 0, plan.rollback > 0);

            // It gives up no more weights and no more context than it must.
            MemoryPlan more = plan;
            ++(plan.gpu_layers < kLayers ? more.gpu_layers : more.gpu_feed_forward);
            ASSERT_TRUE(!uses_cpu || size_of(more) > room);
            plan.context += kContextStep;
            ASSERT_TRUE(plan.context > kWanted.context || size_of(plan) > room);
        }
    }
}

TEST(MemoryPlan, LeavesAloneWhatTheUserHasGiven) {
    MemoryPlan kept = kWanted;
    kept.rollback = 1;
    EXPECT_EQ(plan_for(0, {.least_context = kWanted.context}), kept);
    kept.context = 5000;
    EXPECT_EQ(plan_for(0, {.least_context = 5000}), kept);
    kept.context = kLeastContext;
    EXPECT_EQ(plan_for(0, {}), kept);
}

TEST(MemoryPlan, NeverLengthensAShortContext) {
    MemoryPlan wanted = kWanted;
    wanted.context = 1000;
    EXPECT_EQ(plan_for(21000, with_experts(), wanted).context, 1000);
}

TEST(MemoryPlan, LimitsCheckpointsThatWouldSlowEveryToken) {
    Leeway leeway = kDense;
    leeway.most_checkpoints = 450;
    EXPECT_EQ(plan_for(40000, leeway).device_checkpoints, 2);
}

TEST(MemoryPlan, GivesTheRoomOfTheExpertsToTheirCache) {
    Leeway leeway = with_experts();
    leeway.most_expert_cache_mib = 20000;
    const MemoryPlan plan = plan_for(15000, leeway);
    EXPECT_EQ(plan.gpu_feed_forward, 0);
    EXPECT_EQ(plan.context, kAgentContext);
    EXPECT_NEAR(size_of(plan), 14995, 5);
    EXPECT_EQ(plan_for(40000, leeway), kWanted);
}

TEST(MemoryPlan, SearchesOnWhereATrialFails) {
    const MemoryPlan plan = plan_memory(kWanted, with_experts(), [](const MemoryPlan& tried) {
        return size_of(tried) > 15000 ? INFINITY : size_of(tried) - 15000;
    });
    EXPECT_NEAR(size_of(plan), 14800, 200);
}

TEST(MemoryPlan, SpreadsTheLayersThatLoseTheirExperts) {
    EXPECT_TRUE(spread_layers(0, 8).empty());
    EXPECT_EQ(spread_layers(3, 9), (std::vector{0, 3, 6}));
    EXPECT_EQ(spread_layers(4, 4), (std::vector{0, 1, 2, 3}));
}

TEST(Tuner, FindsTheBestOfAllOnMachinesWithDifferentWinners) {
    constexpr Choices kAll{.expert_cache = true, .pinned_weights = true, .largest_micro_batch = 4096};
    for (const int best_size : {128, 256, 512, 1024, 2048, 4096}) {
        for (const bool cache_pays : {false, true}) {
            const Tuning winner{.micro_batch = best_size == 512 ? 0 : best_size,
                                .caches_experts = cache_pays,
                                .pins_weights = !cache_pays};
            int trials = 0;
            Tuner tuner([&](const Tuning& tuning) {
                ++trials;
                const double distance =
                    std::abs(std::log2((tuning.micro_batch > 0 ? tuning.micro_batch : 512.0) / best_size));
                const double speed = (tuning.caches_experts == cache_pays ? 1.2 : 1) *
                                     (tuning.pins_weights == winner.pins_weights ? 1.2 : 1) / (1 + (0.2 * distance));
                return Speeds{.prefill = 1000 * speed, .decode = 50 * speed};
            });
            EXPECT_EQ(tuner.improve({}, kAll), winner) << best_size;
            EXPECT_LE(trials, Tuner::most_trials(kAll));
        }
    }
}

TEST(Tuner, FindsAGainThatNeedsTwoChangesAtOnce) {
    Tuner tuner([](const Tuning& tuning) {
        const double by_layers = tuning.micro_batch == 128 ? 100 : 50;
        return Speeds{.prefill = 300, .decode = tuning.moves_dense ? 80 : by_layers};
    });
    EXPECT_EQ(tuner.improve({}, {.dense_first = true, .largest_micro_batch = 4096}), Tuning{.micro_batch = 128});
}

TEST(Tuner, KeepsTheDefaultsAgainstNoiseAndFailures) {
    Tuner tuner([](const Tuning& tuning) -> std::optional<Speeds> {
        if (tuning.caches_experts) return std::nullopt;
        return Speeds{.prefill = tuning == Tuning() ? 1000.0 : 1020.0, .decode = 50};
    });
    EXPECT_EQ(tuner.improve({}, {.expert_cache = true, .pinned_weights = true, .largest_micro_batch = 4096}), Tuning());
}

}  // namespace
}  // namespace reprise::serving
