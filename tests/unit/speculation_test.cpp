#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "speculation/confidence.h"
#include "speculation/controller.h"

namespace reprise::speculation {
namespace {

TEST(Favourite, IsThePeakOfTheSoftmax) {
    std::vector<float> logits(1001, -30);
    logits[1000] = 2;
    logits[5] = 1;
    logits[300] = -INFINITY;
    EXPECT_EQ(Favourite::of(logits).token, 1000);
    EXPECT_NEAR(Favourite::of(logits).probability, 1 / (1 + std::exp(-1)), 1e-6);
}

TEST(Dice, DrawEachTokenByItsProbabilityWhateverTheyDrewBefore) {
    constexpr int kDraws = 40'000;
    const std::array chances = {0.5, 0.3, 0.15, 0.05};
    std::vector<float> logits(chances.size());
    std::ranges::transform(chances, logits.begin(), [](double chance) { return 2 * std::log(chance); });
    const Dice dice{.key = 7, .temperature = 2};
    std::array<std::array<double, 4>, 4> pairs{};
    for (int i = 0; i < kDraws; ++i) {
        const auto draw = [&](int position) { return Favourite::drawn(logits, 0, dice.after(position)).token; };
        pairs.at(draw(2 * i)).at(draw((2 * i) + 1)) += 1;
    }
    for (int first = 0; first < 4; ++first) {
        for (int second = 0; second < 4; ++second) {
            const double expected = kDraws * chances.at(first) * chances.at(second);
            EXPECT_NEAR(pairs.at(first).at(second), expected, 4 * std::sqrt(expected)) << first << ", " << second;
        }
    }
}

// Milliseconds for a call of so many tokens.
using Machine = double (*)(int);
double gpu(int tokens) { return tokens == 1 ? 6.4 : 9 + (1.2 * std::min(tokens, 8)) + (0.1 * tokens); }
double cpu(int tokens) { return 10 + (15.0 * tokens); }
// Kernels take four tokens at a time, and the rest one by one.
double tiled_cpu(int tokens) { return 5 + (50 * std::floor(tokens / 4.0)) + (25.0 * (tokens % 4)); }

// Each further token brings more experts.
double experts(int tokens) { return 20 + (30.0 * tokens); }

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
    void set_chance(double chance) { is_right_ = std::bernoulli_distribution(chance); }

    int calls = 0;

private:
    const Tokens& truth_;
    std::bernoulli_distribution is_right_;
    std::mt19937 random_;
    int position_ = 0;
    std::vector<float> logits_;
};

struct Decoded {
    int tokens = 0;
    double time = 0;  // That of the model's calls, at the machine's usual speed.
};

// Plays one reply. The machine's speed wavers, and its calls grow longer by `slowing` times their first length.
Decoded decode(Controller& controller, Machine machine, const Tokens& truth, int tokens, std::mt19937& random,
               double slowing, double temperature = 0) {
    cache::Prompt text{.tokens = {truth[0]}};
    History history;
    double time = 0;
    while (count(text.tokens) < tokens) {
        const Reply reply{
            .so_far = &text, .longest_draft = 7, .undo = {.free = 7}, .history = &history, .temperature = temperature};
        const Tokens draft = controller.plan({reply}, {.call_tokens = 64, .cells = 64}).drafts.front();
        const double slowness =
            (1 + (slowing * count(text.tokens) / tokens)) * std::lognormal_distribution(0.0, 0.1)(random);
        controller.record_call(1 + count(draft), slowness * machine(1 + count(draft)));
        time += machine(1 + count(draft));
        const int right = common_prefix(draft, TokenSpan(truth).subspan(text.tokens.size()));
        text.tokens.assign(truth.begin(), truth.begin() + count(text.tokens) + right + 1);
    }
    return {.tokens = count(text.tokens) - 1, .time = time};
}

// The tokens a second of one long reply, on a machine whose speed slowly halves. Calibration has priced a token of a
// long call at `token`.
double speed(Machine machine, double chance, std::optional<int> length, double token) {
    constexpr int kTokens = 3000;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    Tokens truth(kTokens + 100);
    for (Token& next : truth) next = 1 + static_cast<Token>(random() % 500);
    Guesser guesser(truth, chance, 2);
    Controller controller({.length = length}, {&guesser}, {.token = token, .short_split = machine(1) - token}, 0.1);
    const auto [tokens, time] = decode(controller, machine, truth, kTokens, random, 1);
    return tokens / (time + (guesser.calls * 0.1 * machine(1)));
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

// The speed of short replies with bad guesses as a share of plain speed, while every other reply has good ones.
double share_of_plain(Machine machine, double chance, double token, double temperature) {
    constexpr int kReplies = 40;
    constexpr int kTokens = 128;
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
    Tokens truth(kTokens + 100);
    for (Token& next : truth) next = 1 + static_cast<Token>(random() % 500);
    Guesser guesser(truth, chance, 2);
    Controller controller({}, {&guesser}, {.token = token, .short_split = machine(1) - token}, 0.1);
    double time = 0;
    double plain_time = 0;
    for (int number = 0; number < 2 * kReplies; ++number) {
        const bool is_bad = number % 2 == 1;
        guesser.set_chance(is_bad ? chance : 0.95);
        guesser.calls = 0;
        const auto [tokens, seconds] = decode(controller, machine, truth, kTokens, random, 0, is_bad ? temperature : 0);
        time += is_bad ? seconds + (guesser.calls * 0.1 * machine(1)) : 0;
        plain_time += is_bad ? tokens * machine(1) : 0;
    }
    return plain_time / time;
}

TEST(Controller, LosesNextToNothingByBadGuesses) {
    for (const Machine machine : {gpu, cpu, tiled_cpu, experts}) {
        const double token = machine == gpu ? 0.1 : 14;
        for (const double chance : {0.02, 0.15, 0.3, 0.45}) {
            // A temperature of their own sets the bad replies apart. Otherwise each has to find out for itself.
            EXPECT_GT(share_of_plain(machine, chance, token, 2), 0.98) << machine(2) << " ms, chance " << chance;
            EXPECT_GT(share_of_plain(machine, chance, token, 0), 0.95) << machine(2) << " ms, chance " << chance;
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
