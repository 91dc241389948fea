#include "serving/memory/trial.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/stopwatch.h"
#include "engine/offloading.h"
#include "engine/runtime.h"
#include "serving/drafter_setup.h"
#include "serving/first_load.h"

namespace reprise::serving {
namespace {

constexpr int kLongestTrialPrompt = 4096;
constexpr double kTrialPromptSeconds = 12;
// The first call of a size pays for page faults and compiled shaders, so calls are repeated while there is time.
constexpr double kRepeatSeconds = 4;
constexpr int kMostRepeats = 3;
// These fill a cache of experts before the clock starts.
constexpr int kUntimedDecodes = 16;
constexpr int kMostTimedDecodes = 96;
constexpr double kDecodeSeconds = 4;

// Repeated tokens would go to the same experts, and flatter their cache. So code follows the prose.
constexpr std::string_view kSampleCode = R"(
def merge(left: list[int], right: list[int]) -> list[int]:
    """Join two sorted lists, keeping equal items in order."""
    result, i, j = [], 0, 0
    while i < len(left) and j < len(right):
        if right[j] < left[i]:
            result.append(right[j]); j += 1
        else:
            result.append(left[i]); i += 1
    return result + left[i:] + right[j:]

$ git commit -m "Fix the overflow in parse_header" && make -j8 test
{"name": "read_file", "arguments": {"path": "src/net/socket.c", "offset": 120, "limit": 40}}
)";

// Calls `work` with a context of the model.
template <class Work>
auto with_context(const Settings& settings, const engine::Model& model, const Work& work) {
    DrafterSetup drafters(settings.drafts, model, settings.context);
    engine::Context context = drafters.make_context(model);
    return engine::on_passing_thread([&] {
        SpeedTest test(context, model);
        return work(test);
    });
}

}  // namespace

SpeedTest::SpeedTest(engine::Context& context, const engine::Model& model)
    : context_(context), text_(sample_text(model)) {
    const Tokens code = model.vocabulary().tokenize(kSampleCode, {.add = false, .parse = false});
    text_.insert(text_.end(), code.begin(), code.end());
}

double SpeedTest::time_tokens(int size) {
    const Stopwatch watch;
    for (int left = size; left > 0; left -= context_.batch_size()) {
        Tokens tokens(std::min(left, context_.batch_size()));
        for (int i = 0; i < count(tokens); ++i) tokens[i] = text_[(context_.length(0) + i) % text_.size()];
        context_.warm_up(tokens);
    }
    return watch.seconds();
}

// The prompt stays in the context.
double SpeedTest::prefill_seconds(int tokens) {
    const Stopwatch watch;
    double fastest = INFINITY;
    for (int round = 0; round < kMostRepeats && watch.seconds() < kRepeatSeconds; ++round) {
        context_.clear_all();
        fastest = std::min(fastest, time_tokens(tokens));
    }
    return fastest;
}

int SpeedTest::affordable_prompt(int longest, double seconds) {
    longest = std::min(longest, context_.usable_cells() - kUntimedDecodes - kMostTimedDecodes);
    int size = std::clamp(longest, 1, engine::kUsualOffloadBatch);
    // Where weights are uploaded for each call, a longer one takes hardly more time. So each length is tried.
    for (; size < longest; size = std::min(2 * size, longest)) {
        context_.clear_all();
        if (2 * time_tokens(size) > seconds) break;
    }
    context_.clear_all();
    return size;
}

Speeds SpeedTest::speeds(int prompt) {
    const double prefill = prompt / prefill_seconds(prompt);
    const int room = context_.usable_cells() - prompt;
    const Stopwatch watch;
    for (int i = 0; i < std::min(kUntimedDecodes, room / 2) && watch.seconds() < kDecodeSeconds / 2; ++i)
        time_tokens(1);
    double seconds = 0;
    int decodes = 0;
    for (; decodes < std::clamp(room / 2, 1, kMostTimedDecodes) && seconds < kDecodeSeconds; ++decodes)
        seconds += time_tokens(1);
    context_.clear_all();
    return {.prefill = prefill, .decode = decodes / seconds};
}

Speeds time_load(const Settings& settings, int& prompt) {
    const engine::Model model(settings.model);
    return with_context(settings, model, [&](SpeedTest& test) {
        if (prompt == 0) prompt = test.affordable_prompt(kLongestTrialPrompt, kTrialPromptSeconds);
        return test.speeds(prompt);
    });
}

int find_offload_batch(const Settings& settings) {
    const engine::Model model(settings.model);
    const int longest = std::min(engine::micro_batch_of(settings.context), settings.context.size - 1);
    std::map<int, double> uploading;
    with_context(settings, model, [&](SpeedTest& test) {
        for (int size = engine::kUsualOffloadBatch; size <= longest; size *= 2) {
            uploading[size] = test.prefill_seconds(size);
            if (uploading[size] > kTrialPromptSeconds) break;
        }
    });
    Settings on_cpu = settings;
    on_cpu.context.offload_batch = std::numeric_limits<int>::max();
    return with_context(on_cpu, model, [&](SpeedTest& test) {
        int found = 0;
        for (const auto& [size, seconds] : uploading) {
            const double ratio = seconds / test.prefill_seconds(size);
            if (ratio <= 1) break;
            // The CPU's time grows with the tokens, and that of an upload hardly does.
            found = static_cast<int>(std::min(2.0, ratio) * size) + 1;
        }
        return found;
    });
}

}  // namespace reprise::serving
