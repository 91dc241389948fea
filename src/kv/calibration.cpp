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

double time_call(engine::Context& context, int size) {
    Tokens tokens(size);
    // Equal tokens would all go to the same experts. Every vocabulary has the bytes, or as many tokens.
    for (int i = 0; i < size; ++i) tokens[i] = 32 + (i * 37 % 200);
    context.clear(0);
    const Stopwatch watch;
    context.warm_up(tokens);
    return watch.seconds();
}

void time_copy(engine::Context& context, cache::CostMeter& meter) {
    const StateShape& shape = context.shape();
    const int length = context.length(0);
    const int from = shape.window_start(length);
    const store::Buffer buffer(shape.needs_checkpoints() ? context.room_for_checkpoint(0) : shape.block.of(length));
    for (int round = 0; round < 2; ++round) {
        const Stopwatch watch;
        if (shape.needs_checkpoints()) {
            context.hold_checkpoint(0, from, length);
            context.save_held(buffer.bytes());
        } else {
            context.save_block(0, 0, length, buffer.bytes());
        }
        meter.record_copy(buffer.bytes().size(), watch.seconds());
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
    time_copy(context, meter);
    meter.end_start();
    context.clear_all();
}

}  // namespace reprise::kv
