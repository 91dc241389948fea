// How many threads compute, and where. A draft model has its own.
#include <fmt/format.h>

#include <charconv>

#include "cli/options/engine.h"

namespace reprise::cli {
namespace {

using engine::ContextSettings;
using engine::ThreadPlacement;

constexpr int kMaxThreads = engine::CpuMask().size();

void add_mask(ThreadPlacement& placement, Text text) {
    std::string_view digits = text;
    if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
    engine::CpuMask cpus;
    for (const char& digit : digits) {
        unsigned value = 0;
        if (std::from_chars(&digit, &digit + 1, value, 16).ec != std::errc() || digits.size() > cpus.size() / 4)
            throw InvalidInput(fmt::format("must be up to {} hexadecimal digits, not '{}'", cpus.size() / 4, text));
        cpus = (cpus << 4U) | engine::CpuMask(value);
    }
    placement.cpus |= cpus;
}

// Either end may be left out.
void add_range(ThreadPlacement& placement, Text text) {
    const std::size_t dash = text.find('-');
    if (dash == std::string::npos) throw InvalidInput(fmt::format("must be FIRST-LAST, not '{}'", text));
    const int first = dash == 0 ? 0 : whole(text.substr(0, dash), 0, kMaxThreads - 1);
    const int last = dash + 1 == text.size() ? kMaxThreads - 1 : whole(text.substr(dash + 1), first, kMaxThreads - 1);
    for (int cpu = first; cpu <= last; ++cpu) placement.cpus.set(cpu);
}

void set_strict(ThreadPlacement& placement, Text text) { placement.strict = whole(text, 0, 1) == 1; }
void set_priority(ThreadPlacement& placement, Text text) { placement.priority = whole(text, -1, 3); }
void set_poll(ThreadPlacement& placement, Text text) { placement.poll = whole(text, 0, 100); }
void set_threads(ContextSettings& context, Text text) { context.threads = whole(text, -1, kMaxThreads); }
void set_batch_threads(ContextSettings& context, Text text) { context.batch_threads = whole(text, -1, kMaxThreads); }

using PlacementSetter = void (*)(ThreadPlacement&, Text);

ContextSetter single(PlacementSetter set) {
    return [set](ContextSettings& context, Text text) { set(context.placement, text); };
}

ContextSetter batch(PlacementSetter set) {
    return [set](ContextSettings& context, Text text) { set(context.batch_placement, text); };
}

std::function<void(Config&, Text)> own(ContextSetter set) {
    return [set = std::move(set)](Config& config, Text text) { set(config.model.context, text); };
}

}  // namespace

// clang-format off
std::vector<Option> thread_options() {
    const auto draft = for_draft_context;
    return {
        {"-t --threads LLAMA_ARG_THREADS", "N", "CPU threads (default: one per core, within the CPU quota)", own(set_threads)},
        {"-C --cpu-mask", "HEX", "the CPUs that they may use, a bit for each", own(single(add_mask))},
        {"-Cr --cpu-range", "FIRST-LAST", "more such CPUs", own(single(add_range))},
        {"--cpu-strict", "0|1", "give each thread one of those CPUs (default: 0)", own(single(set_strict))},
        {"--prio", "N", "their priority, from -1 to 3, which is real time (default: 0)", own(single(set_priority))},
        {"--poll", "N", "how long they spin for work, from 0 to 100; an engine with OpenMP follows OMP_WAIT_POLICY instead (default: 50)", own(single(set_poll))},
        {"-tb --threads-batch", "N", "CPU threads for prompts (default: as -t)", own(set_batch_threads)},
        {"-Cb --cpu-mask-batch", "HEX", "as -C, for prompts", own(batch(add_mask))},
        {"-Crb --cpu-range-batch", "FIRST-LAST", "as -Cr, for prompts", own(batch(add_range))},
        {"--cpu-strict-batch", "0|1", "as --cpu-strict, for prompts", own(batch(set_strict))},
        {"--prio-batch", "N", "as --prio, for prompts", own(batch(set_priority))},
        {"--poll-batch", "N", "as --poll, for prompts", own(batch(set_poll))},
        {"-td --threads-draft --spec-draft-threads", "N", "as -t, for the draft model", draft(set_threads)},
        {"-Cd --cpu-mask-draft --spec-draft-cpu-mask", "HEX", "as -C, for the draft model", draft(single(add_mask))},
        {"-Crd --cpu-range-draft --spec-draft-cpu-range", "FIRST-LAST", "as -Cr, for the draft model", draft(single(add_range))},
        {"--cpu-strict-draft --spec-draft-cpu-strict", "0|1", "as --cpu-strict, for the draft model", draft(single(set_strict))},
        {"--prio-draft --spec-draft-prio", "N", "as --prio, for the draft model", draft(single(set_priority))},
        {"--poll-draft --spec-draft-poll", "N", "as --poll, for the draft model", draft(single(set_poll))},
        {"-tbd --threads-batch-draft --spec-draft-threads-batch", "N", "as -tb, for the draft model", draft(set_batch_threads)},
        {"-Cbd --cpu-mask-batch-draft --spec-draft-cpu-mask-batch", "HEX", "as -Cb, for the draft model", draft(batch(add_mask))},
        {"-Crbd --cpu-range-batch-draft --spec-draft-cpu-range-batch", "FIRST-LAST", "as -Crb, for the draft model", draft(batch(add_range))},
        {"--cpu-strict-batch-draft --spec-draft-cpu-strict-batch", "0|1", "as --cpu-strict-batch, for the draft model", draft(batch(set_strict))},
        {"--prio-batch-draft --spec-draft-prio-batch", "N", "as --prio-batch, for the draft model", draft(batch(set_priority))},
        {"--poll-batch-draft --spec-draft-poll-batch", "N", "as --poll-batch, for the draft model", draft(batch(set_poll))},
    };
}
// clang-format on

}  // namespace reprise::cli
