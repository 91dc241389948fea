#include "serving/memory/plan.h"

#include <gtest/gtest.h>

namespace reprise::serving {
namespace {

constexpr int kLayers = 41;  // With the output.
constexpr MemoryPlan kWanted{.context = 131072, .gpu_layers = kLayers, .head = true};
constexpr Leeway kAll{.min_context = 4096, .drops_head = true, .moves_experts = true, .moves_layers = true};

// In MiB. A layer has 100 of dense weights, 400 of experts, and one for each 512 tokens.
int size_of(const MemoryPlan& plan) {
    const int with_experts = std::max(0, plan.gpu_layers - 1 - plan.cpu_expert_layers);
    return (plan.gpu_layers * (100 + (plan.context / 512))) + (with_experts * 400) + (plan.head ? 2000 : 0);
}

MemoryPlan plan_for(int room, const Leeway& leeway = kAll, const MemoryPlan& wanted = kWanted) {
    int trials = 0;
    const MemoryPlan plan = plan_memory(wanted, leeway, [&](const MemoryPlan& tried) {
        ++trials;
        return size_of(tried) <= room;
    });
    EXPECT_LE(trials, 12);
    return plan;
}

TEST(MemoryPlan, GivesUpContextThenTheHeadThenExpertsThenLayers) {
    EXPECT_EQ(plan_for(40000), kWanted);
    EXPECT_EQ(plan_for(24000), (MemoryPlan{.context = 23808, .gpu_layers = kLayers, .head = true}));
    EXPECT_EQ(plan_for(22000), (MemoryPlan{.context = 23808, .gpu_layers = kLayers}));
    EXPECT_EQ(plan_for(12000), (MemoryPlan{.context = 4096, .gpu_layers = kLayers, .cpu_expert_layers = 22}));
    EXPECT_EQ(plan_for(2000), (MemoryPlan{.context = 4096, .gpu_layers = 18, .cpu_expert_layers = 40}));
    EXPECT_EQ(plan_for(0).gpu_layers, 0);
}

TEST(MemoryPlan, FitsAndGivesUpNoMoreThanItMust) {
    for (int room = 0; room < size_of(kWanted); room += 37) {
        MemoryPlan plan = plan_for(room);
        ASSERT_LE(size_of(plan), room);
        if (plan.gpu_layers < kLayers) {
            ++plan.gpu_layers;
        } else if (plan.cpu_expert_layers > 0) {
            --plan.cpu_expert_layers;
        } else {
            plan.context += 256;
        }
        ASSERT_GT(size_of(plan), room);
    }
}

TEST(MemoryPlan, LeavesAloneWhatTheUserHasGiven) {
    EXPECT_EQ(plan_for(0, {.min_context = kWanted.context}), kWanted);
    EXPECT_EQ(plan_for(0, {.min_context = 5000}), (MemoryPlan{.context = 5000, .gpu_layers = kLayers, .head = true}));
    EXPECT_EQ(plan_for(10000, {.min_context = kWanted.context, .moves_layers = true}),
              (MemoryPlan{.context = kWanted.context, .gpu_layers = 11, .head = true}));
}

TEST(MemoryPlan, NeverLengthensAShortContext) {
    EXPECT_EQ(plan_for(21000, kAll, {.context = 1000, .gpu_layers = kLayers, .head = true}),
              (MemoryPlan{.context = 1000, .gpu_layers = kLayers}));
}

TEST(MemoryPlan, SpreadsTheLayersThatLoseTheirExperts) {
    EXPECT_TRUE(spread_layers(0, 8).empty());
    EXPECT_EQ(spread_layers(3, 9), (std::vector{0, 3, 6}));
    EXPECT_EQ(spread_layers(4, 4), (std::vector{0, 1, 2, 3}));
}

}  // namespace
}  // namespace reprise::serving
