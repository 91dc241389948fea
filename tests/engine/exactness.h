// Plays seeded clients against the real engine, and holds their logits against a cold run's.
// REPRISE_TEST_MODELS names the folder of tiny models; REPRISE_TEST_SEEDS is the number of seeds.
// REPRISE_KERNELS=0 leaves all arithmetic to ggml. REPRISE_TEST_GPU names a device that is to hold the models.
#pragma once

#include <gtest/gtest.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cmath>

#include "../environment.h"
#include "cold_run.h"
#include "engine/kernels.h"
#include "engine/runtime.h"
#include "faults.h"
#include "scheduler/engine_thread.h"

namespace reprise::testing {

inline constexpr double kSurelyWrong = 1e-2;
inline constexpr int kRequests = 40;

// GPU back ends round some f32 numbers to 16 bits. On Mesa's software driver, that alone makes 3e-3.
inline double tolerance() { return environment("REPRISE_TEST_GPU", "").empty() ? 1e-4 : kSurelyWrong; }

inline bool uses_kernels() {
#ifdef REPRISE_HAS_KERNELS
    return environment("REPRISE_KERNELS", "1") != "0" && __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

// A name such as "qwen35+dflash" stands for a model with a draft head from a file of its own.
inline engine::Model load(std::string name) {
    if (uses_kernels()) engine::require(engine::load_kernels(), "the kernels did not load");
    const std::string gpu = environment("REPRISE_TEST_GPU", "");
    const std::string folder = environment("REPRISE_TEST_MODELS", "build/models") + "/";
    const std::size_t plus = name.find('+');
    engine::ModelSettings settings{.path = folder + name.substr(0, plus) + ".gguf",
                                   .gpu_layers = gpu.empty() ? 0 : engine::kAllLayers,
                                   .heads = engine::Heads::tested,
                                   .devices = {.names = gpu.empty() ? std::vector<std::string>() : std::vector{gpu}},
                                   .load = {.repacks = !uses_kernels()}};  // With AMX, ggml would keep the matmuls.
    if (plus != std::string::npos) {
        settings.head_file = std::make_shared<engine::ModelSettings>(engine::ModelSettings{
            .path = folder + name.replace(plus, 1, "_") + ".gguf", .gpu_layers = settings.gpu_layers});
    }
    return engine::Model(settings);
}

// The seed picks the pressure: few cells, few sequences or spares, little RAM, or none of these.
inline engine::ContextSettings context_settings(unsigned seed) {
    return {.size = std::array{768, 1024, 512}.at(seed % 3),
            .batch = 128,
            .micro_batch = 64,
            .sequences = std::array{3, 4, 1, 2}.at(seed % 4),
            .threads = 1,
            .flash_attention = engine::FlashAttention::off,
            .key_type = "f32",
            .value_type = "f32",
            .extra_spares = std::array{2, 6, 0, 1, 0, 4, 0}.at(seed % 7)};
}

inline scheduler::Settings scheduler_settings(unsigned seed, const StateShape& shape) {
    const std::size_t conversation = shape.block.of(500) + (2 * shape.at_length(500).whole_checkpoint_bytes());
    return {.cache = {.ram_bytes = conversation * std::array{3, 100, 6, 1, 10}.at(seed % 5),
                      // Expensive copies keep idle sequences in the context; cheap ones move them out.
                      .pinned_costs = {.token = 0.004, .split = 0.005, .byte = seed % 2 == 0 ? 1e-11 : 1e-7}}};
}

inline double largest_gap(std::span<const float> expected, std::span<const float> got) {
    double largest = 0;
    for (std::size_t token = 0; token < expected.size(); ++token) {
        if (expected[token] == got[token]) continue;  // A drafter gives some tokens minus infinity.
        const double gap = std::abs(expected[token] - got[token]);
        largest = std::isnan(gap) ? INFINITY : std::max(largest, gap);
    }
    return largest;
}

struct Outcome {
    double error = 0;
    int prompt = 0;
    int reused = 0;
    int cancelled = 0;
    int swapped_out = 0;
    int evicted = 0;
    int failed = 0;
    int drafted = 0;
    int accepted = 0;
};

inline void step_and_check(scheduler::Scheduler& scheduler) {
    scheduler.step();
    scheduler.kv_manager().check_invariants();
}

// Until the clients have made `requests` in all.
inline void serve(scheduler::Scheduler& scheduler, Clients& clients, int requests) {
    while (count(clients.made) < requests) {
        for (int burst = clients.between(1, 4); burst > 0; --burst) scheduler.submit(clients.next_request());
        for (int steps = clients.chance(0.5) ? clients.between(1, 10) : kEndless; steps > 0 && scheduler.has_work();
             --steps) {
            step_and_check(scheduler);
        }
        while (!scheduler.has_work() && clients.chance(0.7)) {
            scheduler.do_idle_work();
            scheduler.kv_manager().check_invariants();
        }
    }
    while (scheduler.has_work()) step_and_check(scheduler);
}

class Exactness : public ::testing::TestWithParam<std::string> {
protected:
    void SetUp() override {
        spdlog::set_default_logger(std::make_shared<spdlog::logger>("test", warnings_));
        spdlog::set_level(spdlog::level::warn);
    }

    // A failed save or restore only costs time, so the logits would not show it.
    void TearDown() override { EXPECT_EQ(warnings(), std::vector<std::string>()); }

    std::vector<std::string> warnings() const {
        std::vector<std::string> lines = warnings_->last_formatted();
        // The engine says this of Jamba whenever flash attention is off.
        std::erase_if(lines, [](const std::string& line) { return line.find("padding V cache") != std::string::npos; });
        return lines;
    }

    virtual engine::ContextSettings settings_for(unsigned seed) const { return context_settings(seed); }
    virtual double gap(std::span<const float> cold, std::span<const float> got) const { return largest_gap(cold, got); }

    void play(unsigned seed, Outcome& outcome, std::optional<Operation> failing = std::nullopt) const {
        SCOPED_TRACE("seed " + std::to_string(seed));
        engine::Context context(model_, settings_for(seed));
        const scheduler::Settings settings = scheduler_settings(seed, context.shape());
        scheduler::Scheduler scheduler(context, settings);
        Clients clients(seed, context.size(), album_for(seed));
        std::optional<Failures> failures;
        if (failing) failures.emplace(*failing, *failing == Operation::compute ? 97 : 5);
        serve(scheduler, clients, kRequests);
        scheduler.submit(clients.crowding_request());
        scheduler.submit(clients.crowding_request());
        while (scheduler.has_work()) step_and_check(scheduler);
        failures.reset();
        judge(clients, settings.cache.ram_bytes, outcome);
    }

    void judge(const Clients& clients, std::size_t budget, Outcome& outcome) const {
        engine::ContextSettings settings = settings_for(1);
        settings.sequences = 1;
        settings.batch = settings.size;
        // With f32 throughout, the kernels agree with ggml to well within the tolerance.
        ColdRun cold(model_, settings, album_.tiles, settings.key_type != "f32" && uses_kernels() ? "kernels" : "");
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
            outcome.drafted += report.drafted;
            outcome.accepted += report.accepted;
            outcome.swapped_out += report.swapped_out;
            outcome.cancelled += report.cancelled ? 1 : 0;
            outcome.evicted += report.cause == scheduler::Waste::evicted ? 1 : 0;
        }
    }

    double error_of(const Recorder& request, ColdRun& cold) const {
        const std::vector<float> all = cold.logits_of(request);
        std::span<const float> expected = all;
        double error = 0;
        for (const std::vector<float>& row : request.logits) {
            error = std::max(error, gap(expected.first(row.size()), row));
            expected = expected.subspan(row.size());
        }
        return error;
    }

    const engine::Model& model() const { return model_; }
    // For the seeds whose clients send images.
    const Album* album_for(unsigned seed) const { return seed % 3 != 1 ? &album_ : nullptr; }

private:
    std::shared_ptr<spdlog::sinks::ringbuffer_sink_mt> warnings_ =
        std::make_shared<spdlog::sinks::ringbuffer_sink_mt>(8);
    engine::Model model_ = load(GetParam());
    Album album_{model_};
};

inline std::string family_name(const ::testing::TestParamInfo<std::string>& info) {
    std::string name = info.param;
    std::ranges::replace_if(name, [](char letter) { return letter == '-' || letter == '+'; }, '_');
    return name;
}

}  // namespace reprise::testing
