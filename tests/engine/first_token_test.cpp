// Scripted conversations on the real engine: what goes to the host before a first token, and contexts that grow.
#include "../unit/cache_folder.h"
#include "exactness.h"
#include "store/disk_store.h"

namespace reprise::testing {
namespace {

constexpr Token kOpener = 1;
constexpr std::size_t kAmpleRam = std::size_t{256} << 20U;

class CountingRecorder : public Recorder {
public:
    using Recorder::Recorder;

    std::optional<Token> on_logits(std::span<const float> row, const scheduler::Report& so_far) override {
        if (logits.empty()) saved = bytes_sent_to_host() - saved;
        return Recorder::on_logits(row, so_far);
    }

    std::size_t saved = bytes_sent_to_host();  // Between its arrival and its first token.
};

class ScriptedServer {
public:
    ScriptedServer(const engine::Model& model, const engine::ContextSettings& settings)
        : context(model, settings),
          scheduler_(context, {.cache = {.ram_bytes = kAmpleRam,
                                         .pinned_costs = {.token = 0.004, .split = 0.005, .byte = 1e-11, .read = 1e-10},
                                         .disk = &disk_}}) {}

    Tokens with_message(Tokens history, int length) {
        history.push_back(kOpener);
        while (length-- > 0) history.push_back(clients.between(32, 500));
        return history;
    }

    // Adds a question to the history, and returns the request that asks it.
    std::shared_ptr<CountingRecorder> send(const Tokens& history, int question, int reply = 8) {
        Tokens prompt = with_message(with_message(history, question), 2);
        const auto request = std::make_shared<CountingRecorder>(prompt, with_message({}, reply), kEndless);
        clients.made.push_back(request);
        cache::PromptStructure structure;
        for (int i = 0; i < count(prompt); ++i) {
            if (prompt[i] == kOpener) structure.message_starts.push_back(i + 1);
        }
        scheduler_.submit({.prompt = {.tokens = std::move(prompt), .structure = structure}, .listener = request});
        return request;
    }

    void finish() {
        while (scheduler_.has_work()) step_and_check(scheduler_);
    }

    std::shared_ptr<CountingRecorder> ask(const Tokens& history, int question, int reply = 8) {
        auto request = send(history, question, reply);
        finish();
        return request;
    }

    void pause() {
        while (scheduler_.do_idle_work()) scheduler_.kv_manager().check_invariants();
    }

    Clients clients{1, 0};
    engine::Context context;

private:
    TemporaryFolder folder_;
    store::DiskStore disk_{store::Layout(folder_.path), "a model", kAmpleRam};
    scheduler::Scheduler scheduler_;
};

Tokens history_after(const Recorder& request) {
    Tokens tokens = request.prompt;
    tokens.insert(tokens.end(), request.reply.begin(), request.reply.end());
    return tokens;
}

class Scripted : public Exactness {
protected:
    engine::ContextSettings settings_for(unsigned /*seed*/) const override {
        engine::ContextSettings settings = context_settings(1);
        settings.size = 2048;
        settings.extra_spares = 8;
        return settings;
    }

    void expect_cold_logits(const ScriptedServer& server) const {
        Outcome outcome;
        judge(server.clients, kAmpleRam, outcome);
        EXPECT_LE(outcome.error, tolerance());
        EXPECT_EQ(outcome.failed, 0);
    }

    // Returns the bytes that went to the host before the first token, for each kind of request.
    std::map<std::string, std::size_t> play_a_day(int sequences, int extra_spares) const {
        engine::ContextSettings settings = settings_for(1);
        settings.sequences = sequences;
        settings.extra_spares = extra_spares;
        ScriptedServer server(model(), settings);
        const bool has_checkpoints = server.context.shape().needs_checkpoints();
        std::map<std::string, std::size_t> saved;
        const auto note = [&](const char* kind, const CountingRecorder& request, const Tokens& known) {
            saved[kind] += request.saved;
            EXPECT_GE(request.report.reused, count(known) - 4) << kind;
        };

        const auto cold = server.ask(server.with_message(server.with_message({}, 100), 60), 60);
        note("a cold prompt", *cold, {});
        EXPECT_GE(cold->report.checkpoints, has_checkpoints ? 3 : 0);
        auto last = server.ask(history_after(*cold), 20);
        note("an appended turn", *last, history_after(*cold));
        server.pause();

        const Tokens before_edit = history_after(*last);
        note("an appended turn", *server.ask(before_edit, 150), before_edit);
        last = server.ask(before_edit, 20);
        note("an edit", *last, before_edit);
        server.pause();

        note("a switch after a pause", *server.ask(server.with_message({}, 40), 20), {});
        server.pause();
        for (int turn = 0; turn < 8; ++turn) {
            const Tokens history = history_after(*last);
            last = server.ask(history, 8);
            note(turn == 0 ? "a switch after a pause" : "turns without a pause", *last, history);
        }
        if (extra_spares > 0) expect_cold_logits(server);
        return saved;
    }
};

TEST_P(Scripted, NoStateGoesToTheHostBeforeAFirstToken) {
    for (const int sequences : {1, 4}) {
        for (const auto& [kind, bytes] : play_a_day(sequences, 8)) EXPECT_EQ(bytes, 0) << kind << ", -np " << sequences;
    }
    // This shows that the count can rise.
    EXPECT_GT(play_a_day(1, 0).at("an edit"), 0);
}

TEST_P(Scripted, AContextGrowsUnderRunningRepliesAndShrinksAgain) {
    engine::ContextSettings settings = settings_for(1);
    settings.stages = {{.size = 256}, {.size = 512}};
    ScriptedServer server(model(), settings);
    const auto first = server.send({}, 70, 100);
    const auto second = server.send({}, 70, 100);
    server.finish();
    EXPECT_EQ(server.context.size(), 512);
    EXPECT_GT(first->report.swapped_out, 0);
    EXPECT_EQ(first->report.computed, count(first->prompt));

    const auto longer = server.ask(history_after(*second), 330);
    EXPECT_EQ(server.context.size(), 2048);
    EXPECT_GE(longer->report.reused, count(history_after(*second)) - 1);
    for (int i = 0; i < 8; ++i) server.ask({}, 5, 1);
    server.pause();
    EXPECT_EQ(server.context.size(), 256);
    EXPECT_GE(server.ask(history_after(*longer), 5)->report.reused, count(history_after(*longer)) - 1);
    expect_cold_logits(server);
}

INSTANTIATE_TEST_SUITE_P(Families, Scripted, ::testing::Values("qwen35", "gemma4", "qwen3"), family_name);

}  // namespace
}  // namespace reprise::testing
