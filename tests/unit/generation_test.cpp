#include "generate/generation.h"

#include <gtest/gtest.h>

#include <future>

#include "engine/model.h"
#include "engine/runtime.h"

namespace reprise::generate {
namespace {

constexpr std::chrono::milliseconds kLongWait{60'000};

engine::Model pico() {
    engine::start();
    return engine::Model({.path = "tools/models/pico.gguf"});
}

// The test's thread stands for the engine thread.
struct Finishing : ::testing::Test {
    void generate_one_token(std::function<void(prompt::FinishedReply)> on_outcome) {
        const auto prompt = std::make_shared<const cache::Prompt>(cache::Prompt{.tokens = {100, 101, 102}});
        const auto entry = std::make_shared<explain::RequestLog::Entry>(log, explain::Subject{.prompt = prompt}, true);
        const auto generation = std::make_shared<Generation>(
            vocabulary, ReplySettings{.max_tokens = 1}, ReplyPlan{.on_outcome = std::move(on_outcome)}, *prompt, 64,
            Generation::Address{.channel = channel,
                                .slots = &slots,
                                .finisher = &finisher,
                                .progress_log = &progress_log,
                                .entry = entry});
        generation->on_logits(std::vector<float>(vocabulary.size()), {});
        EXPECT_TRUE(channel->receive(kLongWait));
        generation->on_end({.prompt = 3, .computed = 3, .generated = 1});
    }

    End await_end() const { return std::get<End>(channel->receive(kLongWait).value_or(Event()).what); }

    engine::Model model = pico();
    engine::Vocabulary vocabulary = model.vocabulary();
    explain::RecordStore records;
    explain::RequestLog log{{.spell = [](TokenSpan /*tokens*/) { return std::string(); }}, records};
    Slots slots{1};
    std::shared_ptr<Channel> channel = std::make_shared<Channel>();
    std::promise<void> may_finish;
    explain::ProgressLog progress_log;
    TaskQueue finisher;
};

TEST_F(Finishing, TheClientWaitsForTheBookkeepingAndTheEngineThreadDoesNot) {
    generate_one_token([this](const auto& /*reply*/) { may_finish.get_future().wait_for(kLongWait); });
    EXPECT_FALSE(channel->receive(std::chrono::milliseconds(50)));
    may_finish.set_value();
    EXPECT_FALSE(await_end().report.error);
    EXPECT_EQ(records.list({}).records.size(), 1);
}

TEST_F(Finishing, AnExceptionFailsTheReplyAndFreesItsSlot) {
    generate_one_token([](const auto& /*reply*/) { throw std::runtime_error("no room"); });
    EXPECT_EQ(await_end().report.error, "the reply could not be finished: no room");
    EXPECT_EQ(slots.get(0, {}).requests, 0);
}

}  // namespace
}  // namespace reprise::generate
