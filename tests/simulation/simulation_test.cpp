// The cache's policy at the sizes of large models, on synthetic conversations.
#include "simulation.h"

#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <random>

#include "cache/writeback.h"

namespace reprise::simulation {
namespace {

constexpr int kGenerationPrompt = 4;

// A chat of random tokens, whose client sends back what the model said.
class Chat {
public:
    Chat(unsigned seed, int system_tokens) : random_(seed) { say(system_tokens); }

    // The same history, with another future.
    Chat fork(unsigned seed) const {
        Chat other = *this;
        other.random_.seed(seed);
        return other;
    }

    // The client sends the last reply back with another end, as when it has tokenized the text again.
    void change_last_reply() { prompt_.tokens.back() += 1; }

    Turn ask(int tokens, double pause = 1, int reply_tokens = 20) {
        say(tokens);
        say(kGenerationPrompt);
        Turn turn{.pause = pause, .prompt = prompt_, .reply = text(reply_tokens)};
        prompt_.tokens.insert(prompt_.tokens.end(), turn.reply.begin(), turn.reply.end());
        return turn;
    }

private:
    Tokens text(int size) {
        Tokens tokens(size);
        for (Token& token : tokens) token = static_cast<Token>(random_() % 100000);
        return tokens;
    }

    void say(int size) {
        prompt_.structure.message_starts.push_back(count(prompt_.tokens) + 1);
        std::ranges::copy(text(size), std::back_inserter(prompt_.tokens));
    }

    std::mt19937 random_;
    cache::Prompt prompt_;
};

// Chats that begin one after another, and overlap.
std::vector<Client> crowd(int chats, unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Client> clients(chats);
    for (int i = 0; i < chats; ++i) {
        Chat chat(random(), 3000 + static_cast<int>(random() % 6000));
        clients[i].push_back(chat.ask(100, 40.0 * i));
        for (int turn = 0; turn < 7; ++turn) {
            const int tokens = 50 + static_cast<int>(random() % 1500);
            clients[i].push_back(chat.ask(tokens, static_cast<double>(random() % 60)));
        }
    }
    return clients;
}

Answer play_one(Simulation& simulation, const Turn& turn) { return simulation.play({{turn}}).front(); }

// A conversation of two turns.
Chat begin_chat(Simulation& simulation, unsigned seed, int system_tokens) {
    Chat chat(seed, system_tokens);
    simulation.play({{chat.ask(100), chat.ask(100)}});
    return chat;
}

// Each new row once and as much again, and the allowance. A hundredth more is for the files' heads.
double max_written(const Simulation& simulation, const StateShape& shape) {
    using cache::WritebackPolicy;
    const auto rows = static_cast<double>(shape.block.of(simulation.floor().distinct_tokens()));
    const double hours = simulation.clock().now() / 3600;
    return 1.01 * ((2 * rows) + WritebackPolicy::kMaxAllowance + (hours * WritebackPolicy::kAllowancePerHour));
}

class Simulated : public testing::TestWithParam<Profile> {
protected:
    static const StateShape& shape() { return GetParam().shape; }
    // Gemma's window KV takes as long to read as to compute, so a restore may stop short by up to a window.
    static int slack() { return shape().window; }
};

TEST_P(Simulated, BothTiersEvictStayInBudgetAndWasteLessThanLru) {
    const auto wasted_with = [](cache::Ranking ranking) {
        const simulation::Setup setup{
            .profile = GetParam(), .ram = 3 * kGiB, .drive = {.budget = 8 * kGiB}, .ranking = ranking};
        Simulation simulation(setup);
        int wasted = 0;
        for (const Answer& answer : simulation.play(crowd(24, 1))) {
            EXPECT_LE(answer.report.cache_bytes, setup.ram);
            wasted += answer.wasted();
        }
        EXPECT_GT(simulation.disk().kv_read, 0);  // They had left RAM.
        EXPECT_GT(simulation.disk().removed, 0);
        EXPECT_LE(simulation.disk().peak, setup.drive.budget);
        return wasted;
    };
    EXPECT_LT(wasted_with(cache::by_worth), wasted_with(by_last_use));
}

TEST_P(Simulated, WritesStayWithinTheirBoundOnAnyDisk) {
    for (const std::size_t budget : {100 * kMiB, 2 * kGiB, 1000 * kGiB}) {
        Simulation simulation({.profile = GetParam(), .ram = 2 * kGiB, .drive = {.budget = budget}});
        simulation.play(crowd(16, 2));
        EXPECT_GT(simulation.disk().written, 0);
        EXPECT_LE(simulation.disk().written, max_written(simulation, shape())) << "budget " << budget;
        EXPECT_LE(simulation.disk().peak, budget);
    }
}

enum class Stop : std::uint8_t { orderly, crash, crash_after_a_rest };

// Returns the seconds of prefill that the stop costs the next turn.
double cost_of(Stop stop, Simulation& simulation, Chat& chat, const Profile& profile) {
    if (stop == Stop::crash_after_a_rest)
        play_one(simulation, Chat(99, 5).ask(5, cache::WritebackPolicy::kMaxDeferredSeconds + 60));
    simulation.restart(stop == Stop::orderly);
    return std::max(0, play_one(simulation, chat.ask(100)).wasted() - profile.shape.window) * profile.token;
}

TEST_P(Simulated, ANewSchedulerResumesConversations) {
    for (const Stop stop : {Stop::orderly, Stop::crash, Stop::crash_after_a_rest}) {
        Simulation simulation({.profile = GetParam()});
        Chat chat = begin_chat(simulation, 1, 40000);
        begin_chat(simulation, 2, 6000);
        const double allowed = stop == Stop::crash ? cache::WritebackPolicy::kMaxSecondsAtRisk : 0;
        EXPECT_LE(cost_of(stop, simulation, chat, GetParam()), allowed) << static_cast<int>(stop);
    }
}

TEST(Writeback, ShortTurnsWriteFewCheckpointsAndOnlyACrashCostsAnything) {
    for (const Stop stop : {Stop::orderly, Stop::crash, Stop::crash_after_a_rest}) {
        Simulation simulation({.profile = kSmallQwen});
        Chat chat(1, 10);
        Client turns;
        while (turns.size() < 100) {
            chat.change_last_reply();
            turns.push_back(chat.ask(10, 1, 10));
        }
        simulation.play({turns});
        EXPECT_LE(cost_of(stop, simulation, chat, kSmallQwen), stop == Stop::crash ? 5 : 0) << static_cast<int>(stop);
        EXPECT_LT(simulation.disk().written, 16 * kSmallQwen.shape.checkpoint.fixed);
    }
}

TEST(Writeback, ADeferredCheckpointIsWrittenBeforeRamEvictsIt) {
    Simulation simulation({.profile = kSmallQwen, .ram = 400 * kMiB});
    std::vector<Chat> chats;
    chats.reserve(30);
    for (unsigned seed = 0; seed < 30; ++seed) chats.push_back(begin_chat(simulation, seed, 100));
    for (Chat& chat : chats) EXPECT_EQ(play_one(simulation, chat.ask(10)).wasted(), 0);
}

TEST_P(Simulated, AStreamNeverWaitsForASlowDisk) {
    Simulation simulation({.profile = GetParam(), .ram = 2 * kGiB, .drive = {.write_rate = 100e6}});
    std::vector<Client> clients = {{Chat(1, 10).ask(10, 0, 4000)}, {}};
    for (unsigned seed = 2; seed < 10; ++seed) clients[1].push_back(Chat(seed, 12000).ask(100));
    const std::vector<double> times = simulation.play(clients).front().token_times;
    std::vector<double> gaps;
    std::adjacent_difference(times.begin(), times.end(), std::back_inserter(gaps));
    EXPECT_GT(simulation.disk().written, 4 * kGiB);
    EXPECT_LT(std::ranges::max(std::span(gaps).subspan(1)), 1.5);  // Copying a checkpoint of Gemma's takes 0.3 s.
}

scheduler::Report resume_from_drive(const Profile& profile, double read_rate) {
    Simulation simulation({.profile = profile, .drive = {.read_rate = read_rate}});
    Chat chat = begin_chat(simulation, 1, 8000);
    simulation.restart(true);
    return play_one(simulation, chat.ask(100)).report;
}

TEST_P(Simulated, ASlowDiskIsPassedOverAndAFastOneIsNot) {
    const scheduler::Report slow = resume_from_drive(GetParam(), 50e6);
    EXPECT_EQ(slow.reused, 0);
    EXPECT_EQ(slow.cause, scheduler::Waste::slow_disk);
    const scheduler::Report fast = resume_from_drive(GetParam(), 2e9);
    EXPECT_GT(fast.reused, 8000 - slack());
    EXPECT_LE(fast.wasted(), slack());
}

TEST_P(Simulated, AStreamGoesOnDuringASlowRestore) {
    Simulation simulation({.profile = GetParam(), .drive = {.read_rate = 400e6}});
    Chat stored = begin_chat(simulation, 1, 40000);
    simulation.restart(true);
    const auto answers = simulation.play({{Chat(2, 10).ask(10, 0, 2000)}, {stored.ask(100, 1)}});
    const Answer& restored = answers[1];
    ASSERT_GT(restored.report.reused, 40000 - slack());
    const double seconds = restored.token_times.front() - restored.sent;
    ASSERT_GT(seconds, 5);

    const auto meanwhile = std::ranges::count_if(
        answers[0].token_times, [&](double time) { return time > restored.sent && time < restored.sent + seconds; });
    // Loading what has been read takes the engine's time, so the stream is a little slower than alone.
    EXPECT_GT(meanwhile, 0.8 * seconds / (GetParam().call + GetParam().token));
}

TEST_P(Simulated, ARestoreReadsOnlyWhatNoLiveSequenceHas) {
    // Its RAM holds too little of the shared text to hide a read.
    Simulation simulation({.profile = GetParam(), .ram = 2 * kGiB});
    const Chat shared(1, 40000);
    Chat first = shared.fork(2);
    Chat second = shared.fork(3);
    simulation.play({{first.ask(4000), first.ask(100), second.ask(4000), second.ask(100)}});
    simulation.restart(true);
    play_one(simulation, first.ask(100));

    const std::size_t before = simulation.disk().kv_read;
    const Answer answer = play_one(simulation, second.ask(100));
    EXPECT_LE(answer.wasted(), slack());
    const std::size_t own = shape().block.of(answer.report.reused - 40000);
    EXPECT_GE(simulation.disk().kv_read - before, own);
    EXPECT_LE(simulation.disk().kv_read - before, own + (64 * kMiB));  // Blocks are read whole, at both ends.
}

TEST_P(Simulated, AConversationLargerThanRamIsRestoredWhole) {
    const simulation::Setup setup{.profile = GetParam(), .ram = 2 * kGiB};
    ASSERT_GT(shape().block.of(100000), 3 * setup.ram);
    Simulation simulation(setup);
    Chat chat = begin_chat(simulation, 1, 100000);
    begin_chat(simulation, 2, 100000);  // The context has no room for both.

    const std::size_t before = simulation.disk().kv_read;
    const Answer answer = play_one(simulation, chat.ask(100));
    EXPECT_LE(answer.wasted(), slack());
    EXPECT_GT(simulation.disk().kv_read - before, 2 * setup.ram);
}

TEST_P(Simulated, AConversationThatHasLeftTheContextIsReadBackBeforeItReturns) {
    Simulation simulation({.profile = GetParam(), .context = 65536, .extra_spares = 8, .ram = 16 * kGiB});
    Chat first = begin_chat(simulation, 1, 40000);
    simulation.restart(true);
    // With no pause between these two, the first one's KV is only on the disk when it leaves.
    simulation.play({{first.ask(2000, 1, 500), Chat(2, 30000).ask(100, 0)}});

    const double waited = simulation.clock().felt(Activity::waiting);
    EXPECT_LE(play_one(simulation, first.ask(100)).wasted(), slack());
    EXPECT_EQ(simulation.clock().felt(Activity::waiting), waited);
    EXPECT_GE(simulation.disk().kv_read, 2 * shape().block.of(40000));
}

// Returns a new conversation's first request, which follows at once on two replies that were decoded side by side.
Answer after_replies_side_by_side(int extra_spares, double& longest_wait) {
    Profile profile = kQwen;
    profile.run = 0.01;
    Simulation simulation({.profile = profile, .sequences = 2, .extra_spares = extra_spares});
    Chat chat(1, 100);
    Client first = {chat.ask(10, 0, 1000), Chat(3, 100).ask(10, 0)};
    for (int turn = 0; turn < 10; ++turn) first.push_back(Chat(4, 10).ask(10, 1));
    const std::vector<Answer> answers = simulation.play({first, {Chat(2, 100).ask(10, 0, 1000)}});
    for (const Answer& answer : std::span(answers).subspan(3)) longest_wait = std::max(longest_wait, answer.saving);
    return answers[2];
}

TEST(ScatteredCells, AreNotCopiedOnARequestsWay) {
    // Copying either reply would take ten seconds.
    for (const int extra_spares : {0, 8}) {
        double longest_wait = 0;
        EXPECT_LT(after_replies_side_by_side(extra_spares, longest_wait).saving, extra_spares > 0 ? 1e-9 : 0.5);
        EXPECT_LT(longest_wait, 0.5) << extra_spares;
    }
}

INSTANTIATE_TEST_SUITE_P(Models, Simulated, testing::Values(kQwen, kGemma),
                         [](const auto& model) { return model.param.shape.recurrent ? "Qwen" : "Gemma"; });

}  // namespace
}  // namespace reprise::simulation
