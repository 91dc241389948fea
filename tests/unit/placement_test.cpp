#include "cache/placement.h"

#include <gtest/gtest.h>

#include "cache/cost_meter.h"

namespace reprise::cache {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;
const StateShape kLargeHybrid{.recurrent = true, .block = {0, 20480}, .checkpoint = {63 * kMiB, 0}};
const StateShape kLargeWindowed{.window = 1024, .block = {0, 81920}, .checkpoint = {0, 819200}};
const Costs kCheap{.token = 0.01, .split = 0.001, .short_split = 0.001, .byte = 0};
const Costs kDear{.token = 1.0 / 1200, .split = 1, .short_split = 1, .byte = 0.025 / (63 * kMiB)};

struct Read {
    std::vector<int> checkpoints;
    int calls = 0;
};

Read read(const StateShape& shape, const Costs& costs, int micro_batch, const CheckpointHints& hints,
          PrefillProgress prefill) {
    const Placement placement(shape, costs, micro_batch);
    Read result;
    for (; prefill.position < prefill.end; ++result.calls) {
        const Chunk call = placement.next_chunk(prefill, hints, micro_batch);
        for (const CheckpointHint& hint : call.checkpoints)
            result.checkpoints.push_back(prefill.last_checkpoint = hint.position);
        prefill.position = call.end;
    }
    return result;
}

TEST(Placement, CheapSplitsGiveEveryMessageStartACheckpoint) {
    const CheckpointHints hints = checkpoint_hints({.message_starts = {1, 40, 90, 196}}, 200, 0, 0);
    EXPECT_EQ(read(kLargeHybrid, kCheap, 512, hints, {.end = 200}).checkpoints, (std::vector{40, 90, 196}));
}

TEST(Placement, WithoutAGenerationPromptTheLastTokenGetsOne) {
    EXPECT_EQ(read(kLargeHybrid, kCheap, 512, checkpoint_hints({}, 100, 0, 0), {.end = 100}).checkpoints,
              std::vector{99});
}

TEST(Placement, LongMessagesGetCheckpointsAtIntervals) {
    EXPECT_EQ(read(kLargeHybrid, kCheap, 512, {}, {.end = 1000}).checkpoints, (std::vector{256, 512, 768, 1000}));
}

TEST(Placement, ALongMessageGetsOneBeforeItsLastLines) {
    const CheckpointHints hints = checkpoint_hints({.message_starts = {1, 7000}}, 7004, 0, 0);
    EXPECT_EQ(read(kLargeHybrid, kDear, 8192, hints, {.end = 7004}).checkpoints.front(), 7000 - 512);
}

TEST(Placement, ADivergenceGetsACheckpointAndOneJustBeforeIt) {
    const CheckpointHints hints = checkpoint_hints({}, 400, 200, 0);
    EXPECT_EQ(read(kLargeHybrid, kCheap, 512, hints, {.end = 400}).checkpoints, (std::vector{192, 200, 399}));
}

TEST(Placement, DearSplitsLeaveAShortTurnInOneCall) {
    const CheckpointHints hints = checkpoint_hints({.message_starts = {1, 5000, 5296}}, 5300, 4990, 4990);
    const Read result =
        read(kLargeHybrid, kDear, 4096, hints, {.position = 4990, .end = 5300, .last_checkpoint = 4990});
    EXPECT_EQ(result.calls, 1);
    EXPECT_EQ(result.checkpoints, std::vector{5300});
}

TEST(Placement, DearSplitsArePaidOnceEnoughIsAtStake) {
    const CheckpointHints hints = checkpoint_hints({.message_starts = {1, 1996}}, 2000, 0, 0);
    EXPECT_EQ(read(kLargeHybrid, kDear, 4096, hints, {.end = 2000}).checkpoints, std::vector{1996});
}

TEST(Placement, WhereTheTemplateRewritesIsWorthADearSplit) {
    PromptStructure structure{.message_starts = {1, 10, 1500, 1996}};
    const auto checkpoints = [&] {
        return read(kLargeHybrid, kDear, 4096, checkpoint_hints(structure, 2000, 0, 0), {.end = 2000}).checkpoints;
    };
    EXPECT_EQ(checkpoints(), std::vector{1996});
    structure.next_turn = 1502;
    EXPECT_EQ(checkpoints(), (std::vector{1500, 2000}));
}

TEST(Placement, MicroBatchEndsCostNoSplit) {
    const Read result = read(kLargeHybrid, kDear, 4096, {}, {.end = 3 * 4096});
    EXPECT_EQ(result.checkpoints, (std::vector{4096, 8192, 12288}));
    EXPECT_EQ(result.calls, 3);
}

TEST(Placement, AWindowNeedsNoSplit) {
    const Read result =
        read(kLargeWindowed, kCheap, 512, checkpoint_hints({.message_starts = {1, 40, 196}}, 200, 0, 0), {.end = 200});
    EXPECT_EQ(result.checkpoints, (std::vector{40, 196}));
    EXPECT_EQ(result.calls, 1);
}

TEST(CostMeter, TellsShortCallsFromThoseThatMoveWeights) {
    CostMeter meter({});
    meter.record_call(4, 0.054);
    meter.record_call(32, 1.032);
    meter.record_call(4096, 5.096);
    EXPECT_NEAR(meter.costs().token, 0.001, 1e-9);
    EXPECT_NEAR(meter.costs().split, 1, 1e-9);
    EXPECT_NEAR(meter.costs().short_split, 0.05, 1e-9);
}

TEST(CostMeter, ALongContextMakesTokensDearerNotSplits) {
    CostMeter meter({});
    meter.record_call(4, 0.005);
    meter.record_call(32, 0.033);
    meter.record_call(512, 0.513);
    for (int turn = 0; turn < 20; ++turn) meter.record_call(40, 0.121);
    EXPECT_NEAR(meter.costs().token, 0.003, 1e-4);
    EXPECT_NEAR(meter.costs().split, 0.001, 1e-9);
}

TEST(CostMeter, ASlowLongCallDoesNotMakeSplitsLookFree) {
    CostMeter meter({});
    meter.record_call(1, 0.06);
    meter.record_call(4, 0.09);
    meter.record_call(32, 0.72);  // 0.37 if undisturbed.
    EXPECT_GT(meter.costs().short_split, 0.03);
}

TEST(CostMeter, OneFastCallRefutesASlowStart) {
    CostMeter meter({});
    for (const int tokens : {1, 4, 32, 512}) meter.record_call(tokens, 0.501 + (0.001 * tokens));
    meter.end_start();
    meter.record_call(900, 0.901);
    EXPECT_GT(meter.costs().split, 0.4);
    meter.record_upper_bound(2, 0.003);
    EXPECT_LT(meter.costs().split, 0.002);
    EXPECT_NEAR(meter.costs().token, 0.001, 1e-4);
}

TEST(CostMeter, TokensNeverLookFree) {
    CostMeter meter({});
    meter.record_call(1, 3);
    meter.end_start();
    EXPECT_GT(meter.costs().token, 0);
    meter.record_upper_bound(3, 0.03);
    EXPECT_NEAR(meter.costs().token, 0.01, 1e-9);
}

TEST(CostMeter, OneDisturbedCallHardlyMovesIt) {
    CostMeter meter({});
    meter.record_call(4, 0.005);
    meter.record_call(512, 0.513);
    meter.record_call(4, 3);
    EXPECT_LT(meter.costs().split, 0.002);
}

}  // namespace
}  // namespace reprise::cache
