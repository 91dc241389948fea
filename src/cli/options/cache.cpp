#include <fmt/ranges.h>

#include "cli/options.h"
#include "cli/values.h"

namespace reprise::cli {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20U;
constexpr const char* kPlacement = "checkpoints are placed where clients will diverge";

double seconds(Text milliseconds) {
    const double value = number(milliseconds);
    if (value < 0 || value > kAny)
        throw InvalidInput(fmt::format("must be a time in milliseconds, not {}", milliseconds));
    return value / 1e3;
}

// An empty path is refused, so that an unset shell variable cannot select the user's real cache.
void set_cache_folder(Config& config, Text path) {
    if (path.empty()) throw InvalidInput("must name a folder");
    config.model.cache.folder = path;
}

std::size_t budget(Text mebibytes) {
    const int size = whole(mebibytes, -1);
    return size < 0 ? std::numeric_limits<std::size_t>::max() : size * kMiB;
}

}  // namespace

// clang-format off
std::vector<Option> cache_options() {
    return {
        {"-cram --cache-ram LLAMA_ARG_CACHE_RAM", "MIB", "RAM for saved state; -1 is no limit (default: a third of what is free)",
         [](Config& c, Text v) { c.model.cache.ram = budget(v); }},
        {"--cache-disk", "MIB", "disk for saved state; 0 is off, -1 no limit (default: a quarter of what is free, up to 64 GiB)",
         [](Config& c, Text v) { c.model.cache.disk = budget(v); }},
        {"--cache-dir", "FOLDER", "where that state is kept (default: reprise, in the user's cache folder)",
         set_cache_folder},
        {"--pin-token-ms", "MS", "assume this cost of a prompt token (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.token = seconds(v); }},
        {"--pin-split-ms", "MS", "assume this cost of one more engine call (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.split = seconds(v); }},
        {"--pin-copy-ms", "MS", "assume this cost of copying a MiB of state (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.byte = seconds(v) / kMiB; }},
        {"--pin-read-ms", "MS", "assume this cost of reading a MiB of state from disk (default: measured)",
         [](Config& c, Text v) { c.model.cache.pinned_costs.read = seconds(v) / kMiB; }},
        {"--self-check", "on|off|auto", "compare reused state with cold runs at each load, never, or once where the project has not (default: auto)",
         [](Config& c, Text v) { c.model.checks_itself = on_or_off(v); }},
        {"--no-recall", "", "take earlier replies and tools as the client sends them",
         [](Config& c, Text /*unused*/) { c.model.chat.recall = false; }},
        {"--no-work-ahead", "", "compute nothing between requests",
         [](Config& c, Text /*unused*/) { c.model.chat.works_ahead = false; }},
        {"--defer-edits", "", "when a client changes a few things far back, answer from the cached prompt and tell the model of them at the end",
         [](Config& c, Text /*unused*/) { c.model.chat.defers_edits = true; }},
        {"--keep-billing-header", "", "leave Claude Code's billing line in the prompt",
         [](Config& c, Text /*unused*/) { c.model.chat.keeps_billing_header = true; }},
        toggle("--cache-prompt LLAMA_ARG_CACHE_PROMPT", "--no-cache-prompt", "reuse earlier work, unless a request says otherwise (default: on)",
               [](Config& c, bool on) { c.model.reuses_prompts = on; }),
        needless("-ctxcp --ctx-checkpoints --swa-checkpoints LLAMA_ARG_CTX_CHECKPOINTS LLAMA_ARG_SWA_CHECKPOINTS", "N",
                 "checkpoints are kept by their value, within --cache-ram and --cache-disk"),
        needless("-cms --checkpoint-min-step LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "N", kPlacement),
        needless("-cpent --checkpoint-every-n-tokens --checkpoint-every-nb LLAMA_ARG_CHECKPOINT_EVERY_NT LLAMA_ARG_CHECKPOINT_EVERY_NB", "N", kPlacement),
        needless("--swa-full LLAMA_ARG_SWA_FULL", "", "sliding windows are restored from checkpoints"),
        needless("--cache-reuse LLAMA_ARG_CACHE_REUSE", "N", "every known prefix is reused; moved text is not, since that changes the logits"),
        needless("-kvu --kv-unified LLAMA_ARG_KV_UNIFIED", "", "all requests always share one context", "-no-kvu --no-kv-unified"),
        needless("--kv-unified-per-slot LLAMA_ARG_KV_UNIFIED_PER_SLOT", "N", "each request may use the whole context, whose size -c sets"),
        needless("--cache-idle-slots --clear-idle LLAMA_ARG_CACHE_IDLE_SLOTS LLAMA_ARG_CLEAR_IDLE", "",
                 "idle conversations are always saved, and leave the context when that pays", "--no-cache-idle-slots --no-clear-idle"),
        needless("-sps --slot-prompt-similarity", "SHARE", "a request reuses the longest prefix of any earlier one"),
        needless("-cb --cont-batching LLAMA_ARG_CONT_BATCHING", "", "requests always join the running batch; -np 1 serves one at a time", "-nocb --no-cont-batching"),
        needless("-dt --defrag-thold LLAMA_ARG_DEFRAG_THOLD", "N", "the engine no longer defragments"),
        refused("--context-shift LLAMA_ARG_CONTEXT_SHIFT", "",
                "a shifted context is no prompt's true state, and cannot be cached; a reply ends when the context is full", "--no-context-shift"),
        needless("--keep", "N", "the context is never shifted, so every token is kept"),
    };
}
// clang-format on

}  // namespace reprise::cli
