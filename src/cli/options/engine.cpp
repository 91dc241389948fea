// The model's file, and how the context is set up.
#include "cli/options/engine.h"

#include <tuple>

namespace reprise::cli {
namespace {

constexpr int kMaxSequences = 255;  // llama.cpp allows 256, and the cache needs one as a spare.

engine::FlashAttention flash_attention(Text text) {
    const std::optional<bool> on = on_or_off(text);
    if (!on) return engine::FlashAttention::automatic;
    return *on ? engine::FlashAttention::on : engine::FlashAttention::off;
}

void set_context_size(Config& config, Text text) {
    config.model.context.size = whole(text, 0);
    config.model.fit.wants_whole_context = config.model.context.size == 0;
}

void set_parallel(Config& config, Text text) {
    config.model.context.sequences = text == "-1" ? engine::ContextSettings().sequences : whole(text, 1, kMaxSequences);
    config.model.fit.is_parallel_given = text != "-1";
}

}  // namespace

// clang-format off
std::vector<Option> context_options() {
    return {
        {"-m --model LLAMA_ARG_MODEL", "FILE", "the GGUF model",
         [](Config& c, Text v) { c.model.model.path = v; }},
        {"-c --ctx-size LLAMA_ARG_CTX_SIZE", "N", "tokens of context, shared by all requests; 0 is the model's (default: the model's, or what fits)",
         set_context_size},
        {"-np --parallel LLAMA_ARG_N_PARALLEL", "N", "requests computed at once (default: 4, or fewer where a GPU is short of memory)", set_parallel},
        {"-b --batch-size LLAMA_ARG_BATCH", "N", "most tokens in one engine call (default: 2048)",
         [](Config& c, Text v) { c.model.context.batch = whole(v, 1); c.model.fit.is_batch_given = true; }},
        {"-ub --ubatch-size LLAMA_ARG_UBATCH", "N", "most tokens in one micro-batch (default: 512, or as tuned)",
         [](Config& c, Text v) { c.model.context.micro_batch = whole(v, 1); c.model.fit.is_micro_batch_given = true; }},
        {"-fa --flash-attn LLAMA_ARG_FLASH_ATTN", "[on|off|auto]", "flash attention (default: auto)",
         [](Config& c, Text v) { c.model.context.flash_attention = flash_attention(v); }},
        {"-ctk --cache-type-k LLAMA_ARG_CACHE_TYPE_K", "TYPE", "the type of cached keys (default: f16)",
         [](Config& c, Text v) { c.model.context.key_type = cache_type(v); }},
        {"-ctv --cache-type-v LLAMA_ARG_CACHE_TYPE_V", "TYPE", "the type of cached values (default: f16)",
         [](Config& c, Text v) { c.model.context.value_type = cache_type(v); }},
    };
}
// clang-format on

std::string cache_type(Text text) {
    std::ignore = choice(text, {"f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"});
    return text;
}

}  // namespace reprise::cli
