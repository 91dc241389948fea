#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "speculation/confidence.h"
#include "speculation/controller.h"

namespace reprise::speculation {
namespace {

TEST(Copier, ContinuesTheLongestMatchAndRepeatsItself) {
    const Tokens text = {9, 1, 2, 3, 4, 5, 8, 1, 2, 3, 6, 7, 9, 1, 2, 3};
    EXPECT_EQ(Copier().guess(text, 3).tokens, (Tokens{4, 5, 8}));
    EXPECT_EQ(Copier().guess(Tokens{1, 2, 1, 2, 1}, 5).tokens, (Tokens{2, 1, 2, 1, 2}));
    EXPECT_EQ(Copier().guess(Tokens{1, 2, 3, 4, 2, 3}, 5).tokens, Tokens());
}

TEST(Copier, StaysWithItsSourceInRepetitiveText) {
    Tokens text;
    for (Token line = 10; line < 300; ++line) text.insert(text.end(), {1, 2, 3, 4, line});
    const Tokens file = text;
    text.insert(text.end(), file.begin(), file.begin() + 7);
    Copier copier;
    for (int i = 7; i < count(file); ++i) {
        ASSERT_EQ(copier.guess(text, 1).tokens, Tokens{file[i]}) << i;
        text.push_back(file[i]);
    }
}

TEST(Favourite, IsThePeakOfTheSoftmax) {
    std::vector<float> logits(1001, -30);
    logits[1000] = 2;
    logits[5] = 1;
    logits[300] = -INFINITY;
    EXPECT_EQ(Favourite::of(logits).token, 1000);
    EXPECT_NEAR(Favourite::of(logits).probability, 1 / (1 + std::exp(-1)), 1e-6);
}

// Milliseconds for a call of so many tokens.
using Machine = double (*)(int);
double gpu(int tokens) { return tokens == 1 ? 6.4 : 9 + (1.2 * std::min(tokens, 8)) + (0.1 * tokens); }
double cpu(int tokens) { return 10 + (15.0 * tokens); }
// Kernels take four tokens at a time, and the rest one by one.
double tiled_cpu(int tokens) { return 5 + (50 * std::floor(tokens / 4.0)) + (25.0 * (tokens % 4)); }

// Knows the text, and is as sure of a wrong guess as of a right one.
class Guesser : public Drafter {
public:
    Guesser(const Tokens& truth, double chance, unsigned seed) : truth_(truth), is_right_(chance), random_(seed) {}

    bool keep_up(int /*sequence*/, const cache::Prompt& so_far) override {
        position_ = count(so_far.tokens);
        return true;
    }
    std::vector<std::span<const float>> draft(std::span<const Proposal> /*proposals*/) override {
        ++calls;
        logits_.assign(512, 0);
        logits_[is_right_(random_) ? truth_.at(position_) : 0] = 9;
        ++position_;
        return {logits_};
    }
    void drop_drafts() override {}

    int calls = 0;

private:
    const Tokens& truth_;
    std::bernoulli_distribution is_right_;
    std::mt19937 random_;
    int position_ = 0;
    std::vector<float> logits_;
};

// The tokens a second of one long reply, on a machine whose speed wavers and slowly halves. Calibration has
// priced a token of a long call at `token`.
double speed(Machine machine, double chance, std::optional<int> length, double token) {
    constexpr int kTokens = 3000;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    Tokens truth(kTokens + 100);
    for (Token& next : truth) next = 1 + static_cast<Token>(random() % 500);
    Guesser guesser(truth, chance, 2);
    Controller controller({.length = length}, {&guesser}, {.token = token, .short_split = machine(1) - token}, 0.1);
    cache::Prompt text{.tokens = {truth[0]}};
    History history;
    double time = 0;
    while (count(text.tokens) < kTokens) {
        const Reply reply{.so_far = &text, .longest_draft = 7, .undo = {.free = 7}, .history = &history};
        const Tokens draft = controller.plan({reply}, {.call_tokens = 64, .cells = 64}).drafts.front();
        const double slowness =
            (1 + (1.0 * count(text.tokens) / kTokens)) * std::lognormal_distribution(0.0, 0.1)(random);
        controller.record_call(1 + count(draft), slowness * machine(1 + count(draft)));
        time += machine(1 + count(draft));
        const int right = common_prefix(draft, TokenSpan(truth).subspan(text.tokens.size()));
        text.tokens.assign(truth.begin(), truth.begin() + count(text.tokens) + right + 1);
    }
    return count(text.tokens) / (time + (guesser.calls * 0.1 * machine(1)));
}

TEST(Controller, ComesCloseToTheBestFixedLength) {
    for (const Machine machine : {gpu, cpu, tiled_cpu}) {
        for (const double chance : {0.05, 0.3, 0.6, 0.8, 0.97}) {
            const double token = machine == gpu ? 0.1 : 14;
            double best = 0;
            for (int length = 0; length <= 7; ++length) best = std::max(best, speed(machine, chance, length, token));
            const double share = speed(machine, chance, std::nullopt, token) / best;
            EXPECT_GT(share, chance < 0.5 ? 0.97 : 0.92) << machine(2) << " ms for two, chance " << chance;
        }
    }
}

TEST(Controller, RecoversFromACalibrationThatMadeEveryDraftLookTooDear) {
    EXPECT_GT(speed(gpu, 0.9, std::nullopt, gpu(1)), 0.93 * speed(gpu, 0.9, std::nullopt, 0.1));
}

TEST(Planner, KeepsToWhatTheEngineCanUndo) {
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const CallCosts costs({.token = 0.1, .short_split = 6});
    int drafted = 0;
    for (int round = 0; round < 500; ++round) {
        const Limits limits{.call_tokens = 1 + below(30), .cells = below(40), .equal_lengths = true};
        std::vector<Bid> bids(1 + below(5));
        for (Bid& bid : bids) {
            const int size = below(20);
            bid = {.offers = {{.chances = std::vector(size, 0.99), .drafted = size}},
                   .undo = {.free = below(4), .can_replay = below(2) == 0}};
        }
        const Planner planner(costs, limits);
        const Plan plan = round % 2 == 0 ? planner.fastest(bids) : planner.fullest(bids);
        int cells = 0;
        int served = 0;
        for (const std::vector<int>& call : planner.calls(bids, plan.picks)) {
            const int length = plan.picks[call.front()].length;
            ASSERT_TRUE(length == 0 || count(call) * (1 + length) <= limits.call_tokens);
            for (const int i : call) {
                ASSERT_EQ(plan.picks[i].length, length);
                ASSERT_LE(length, bids[i].offers.front().drafted);
                ASSERT_TRUE(length <= bids[i].undo.free || (bids[i].undo.can_replay && call.size() == 1));
            }
            cells += count(call) * length;
            served += count(call);
        }
        ASSERT_LE(cells, limits.cells);
        ASSERT_EQ(served, count(bids));
        drafted += cells;
    }
    EXPECT_GT(drafted, 2000);
}

}  // namespace
}  // namespace reprise::speculation
