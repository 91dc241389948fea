#include "kv/calibration.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "store/buffer_pool.h"

namespace reprise::kv {
namespace {

// After a call this slow, neither a repeat nor a longer one is worth the user's wait: real prompts refine the costs.
constexpr double kPatienceSeconds = 0.15;
constexpr int kRepeats = 3;
// No call begins after this, however busy the machine is.
constexpr double kMaxSeconds = 2;
// Memory that cannot be swapped is used only if a copy to it takes at most this share of the time.
constexpr double kPinnedShare = 0.8;

double time_call(engine::Context& context, int size) {
    Tokens tokens(size);
    // Equal tokens would all go to the same experts. Every vocabulary has the bytes, or as many tokens.
    for (int i = 0; i < size; ++i) tokens[i] = 32 + (i * 37 % 200);
    context.clear(0);
    const Stopwatch watch;
    context.warm_up(tokens);
    return watch.seconds();
}

// Returns the time of the second copy, when the buffer's pages have been touched.
double time_copy(engine::Context& context, const store::Buffer& buffer) {
    const int length = context.length(0);
    double seconds = 0;
    for (int round = 0; round < 2; ++round) {
        const Stopwatch watch;
        if (context.shape().needs_checkpoints()) {
            context.save_checkpoint(0, context.shape().window_start(length), length, buffer.bytes());
        } else {
            context.save_block(0, 0, length, buffer.bytes());
        }
        seconds = watch.seconds();
    }
    return seconds;
}

void time_copies(engine::Context& context, cache::CostMeter& meter) {
    const StateShape& shape = context.shape();
    const std::size_t size =
        shape.needs_checkpoints() ? context.room_for_checkpoint(0) : shape.block.of(context.length(0));
    const double plain = time_copy(context, store::Buffer(size));
    meter.record_copy(size, 1, plain);
    std::shared_ptr<std::byte> memory = context.allocate_pinned(size);
    if (!memory) return;
    const double pinned = time_copy(context, store::Buffer(std::move(memory), size));
    spdlog::debug("timed a copy: {:.2f} ms to pinned memory, {:.2f} ms to other", 1e3 * pinned, 1e3 * plain);
    if (pinned > kPinnedShare * plain) return;
    meter.record_copy(size, 1, pinned);
    meter.record_that_pinning_pays();
}

void time_run(engine::Context& context, cache::CostMeter& meter) {
    const store::Buffer buffer(context.shape().block.of(1));
    for (int round = 0; round < kRepeats; ++round) {
        const Stopwatch watch;
        context.save_block(0, 0, 1, buffer.bytes());
        meter.record_run(watch.seconds());
        if (watch.seconds() > kPatienceSeconds) return;
    }
}

}  // namespace

void calibrate(engine::Context& context, cache::CostMeter& meter, bool warms_up) {
    const int longest = std::min(context.micro_batch_size(), context.usable_cells());
    const Stopwatch watch;
    const auto has_time = [&] { return watch.seconds() < kMaxSeconds; };
    for (const int wanted : {1, 4, cache::kShortCall, 128, 512}) {
        if (!warms_up && wanted >= cache::kShortCall) break;
        const int size = std::min(wanted, longest);
        // The first call of a size pays for page faults and compiled shaders.
        double fastest = time_call(context, size);
        for (int round = 1; round < kRepeats && has_time() && (round == 1 || fastest < kPatienceSeconds); ++round) {
            fastest = std::min(fastest, time_call(context, size));
        }
        meter.record_call(size, fastest);
        spdlog::debug("timed a call of {} tokens: {:.2f} ms", size, 1e3 * fastest);
        if (!has_time() || (size >= cache::kShortCall && fastest > kPatienceSeconds)) break;
    }
    time_copies(context, meter);
    time_run(context, meter);
    meter.end_start();
    context.clear_all();
}

}  // namespace reprise::kv
