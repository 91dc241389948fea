#include "config/options.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cmath>
#include <limits>
#include <regex>
#include <tuple>

#include "base/errors.h"
#include "base/os.h"
#include "base/text.h"
#include "chat/json.h"

namespace reprise::config {
namespace {

using Text = const std::string&;
using Sampling = engine::SamplingSettings;

constexpr int kAny = std::numeric_limits<int>::max() / 2;
constexpr std::size_t kMiB = std::size_t{1} << 20U;
constexpr int kMostSequences = 255;  // The engine has 256, and one is the spare.
constexpr int kMostThreads = 512;

double number(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size() || std::isnan(value)) {
        throw InvalidInput(fmt::format("must be a number, not '{}'", text));
    }
    return value;
}

int whole(std::string_view text, int lowest, int highest = kAny) {
    const double value = number(text);
    if (value != std::trunc(value) || value < lowest || value > highest) {
        throw InvalidInput(fmt::format("must be a whole number from {} to {}, not {}", lowest, highest, text));
    }
    return static_cast<int>(value);
}

double seconds(Text milliseconds) {
    const double value = number(milliseconds);
    if (value < 0 || value > kAny)
        throw InvalidInput(fmt::format("must be a time in milliseconds, not {}", milliseconds));
    return value / 1e3;
}

bool among(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, text) > 0;
}

// Nothing for "auto".
std::optional<bool> on_or_off(Text text) {
    if (among(text, {"on", "true", "enabled", "1"})) return true;
    if (among(text, {"off", "false", "disabled", "0"})) return false;
    if (among(text, {"auto", "-1"})) return std::nullopt;
    throw InvalidInput(fmt::format("must be on, off or auto, not '{}'", text));
}

engine::FlashAttention flash_attention(Text text) {
    const std::optional<bool> on = on_or_off(text);
    if (!on) return engine::FlashAttention::automatic;
    return *on ? engine::FlashAttention::on : engine::FlashAttention::off;
}

std::string cache_type(Text text) {
    const std::initializer_list<std::string_view> types = {"f32",  "f16",    "bf16", "q8_0", "q4_0",
                                                           "q4_1", "iq4_nl", "q5_0", "q5_1"};
    if (!among(text, types))
        throw InvalidInput(fmt::format("must be one of {}, not '{}'", fmt::join(types, ", "), text));
    return text;
}

void add_overrides(Config& config, Text text) {
    for (const std::string& entry : split(text, ',')) {
        const std::size_t equals = entry.rfind('=');
        if (equals == std::string::npos) throw InvalidInput(fmt::format("must be PATTERN=BUFFER, not '{}'", entry));
        const std::string pattern = entry.substr(0, equals);
        try {
            std::ignore = std::regex(pattern);
        } catch (const std::regex_error& error) {
            throw InvalidInput(fmt::format("has the invalid pattern '{}': {}", pattern, error.what()));
        }
        config.model.model.overrides.push_back({.pattern = pattern, .buffer_type = entry.substr(equals + 1)});
    }
}

// No message may quote a key. An empty list must not leave the server open.
void add_keys(Config& config, const std::vector<std::string>& keys) {
    const std::size_t before = config.api_keys.size();
    for (const std::string& key : keys) {
        if (!trim(key).empty()) config.api_keys.emplace_back(trim(key));
    }
    if (config.api_keys.size() == before) throw InvalidInput("holds no key");
}

void add_key_file(Config& config, Text path) {
    std::vector<std::string> keys = split(read_text_file(path), '\n');
    if (keys.empty()) throw InvalidInput(fmt::format("cannot read {}, or it holds no key", path));
    std::erase_if(keys, [](Text line) { return trim(line).starts_with('#'); });
    add_keys(config, keys);
}

// An unset shell variable must not stand for the user's real cache.
void set_cache_folder(Config& config, Text path) {
    if (path.empty()) throw InvalidInput("must name a folder");
    config.model.cache.folder = path;
}

void set_parallel(Config& config, Text text) {
    if (text != "-1") config.model.context.sequences = whole(text, 1, kMostSequences);
}

std::size_t budget(Text mebibytes) {
    const int size = whole(mebibytes, -1);
    return size < 0 ? std::numeric_limits<std::size_t>::max() : size * kMiB;
}

void add_draft_types(Config& config, Text text) {
    std::optional<drafters::Kinds>& asked = config.model.drafts.asked;
    drafters::Kinds kinds = asked.value_or(drafters::Kinds());
    const std::initializer_list<std::string_view> copiers = {"ngram-simple", "ngram-map-k", "ngram-map-k4v",
                                                             "ngram-mod", "ngram-cache"};
    for (const std::string& type : split(text, ',')) {
        if (type == "none") {
            kinds = {};
        } else if (type == "draft-mtp") {
            kinds.head = true;
        } else if (type == "draft-simple") {
            kinds.model = true;
        } else if (among(type, copiers)) {
            kinds.copier = true;
        } else {
            throw InvalidInput(fmt::format("must be none, draft-mtp, draft-simple, {}; reprise has no drafter '{}'",
                                           fmt::join(copiers, ", "), type));
        }
    }
    asked = kinds;
}

double probability(Text text) {
    const double value = number(text);
    if (value < 0 || value > 1) throw InvalidInput(fmt::format("must be from 0 to 1, not {}", text));
    return value;
}

int gpu_layers(Text text) { return among(text, {"all", "auto"}) ? -1 : whole(text, -2); }

void add_variables(Config& config, const Json& more) {
    if (!more.is_object()) throw InvalidInput("must be a JSON object");
    std::string& text = config.model.template_variables;
    Json variables = text.empty() ? Json::object() : parse_json(text);
    variables.update(more);
    text = to_text(variables);
}

void set_reasoning(Config& config, Text text) {
    if (const std::optional<bool> on = on_or_off(text)) add_variables(config, {{"enable_thinking", *on}});
}

void set_effort(Config& config, Text text) {
    if (text != "default") add_variables(config, {{"reasoning_effort", text}});
}

void add_bias(Config& config, Text text) {
    const std::size_t sign = text.find_first_of("+-", 1);
    if (sign == std::string::npos) throw InvalidInput(fmt::format("must be TOKEN+BIAS or TOKEN-BIAS, not '{}'", text));
    const engine::LogitBias entry{.token = whole(text.substr(0, sign), 0),
                                  .bias = static_cast<float>(number(text.substr(text[sign] == '+' ? sign + 1 : sign)))};
    config.model.sampling.emplace_back([entry](Sampling& sampling) { sampling.logit_bias.push_back(entry); });
}

template <class T>
void set_sampling(Config& config, T Sampling::* member, const T& value) {
    config.model.sampling.emplace_back([=](Sampling& sampling) { sampling.*member = value; });
}

Option sampling_option(const engine::SamplingNumber& setting) {
    const auto apply = [&setting](Config& config, Text text) {
        const auto change = [&setting, value = number(text)](Sampling& sampling) { setting.set(sampling, value); };
        Sampling trial;
        change(trial);
        config.model.sampling.emplace_back(change);
    };
    const double usual = setting.field == "seed" ? -1 : setting.get({});
    return {std::string(setting.flags), "N", fmt::format("{} (default: {:g})", setting.help, usual), apply};
}

// clang-format off
std::vector<Option> server_options() {
    return {
        {"-m --model", "FILE", "the GGUF model",
         [](Config& c, Text v) { c.model.model.path = v; }},
        {"-a --alias", "NAMES", "the model's names in the API, separated by commas (default: its path)",
         [](Config& c, Text v) { c.model.aliases = split(v, ','); }},
        {"--host", "HOST", "the address to listen on (default: 127.0.0.1)",
         [](Config& c, Text v) { c.host = v; }},
        {"--port", "N", "the port to listen on; 0 picks a free one (default: 8080)",
         [](Config& c, Text v) { c.port = whole(v, 0, 65535); }},
        {"--api-key", "KEYS", "the keys that clients must present, separated by commas; adds up if repeated (default: none)",
         [](Config& c, Text v) { add_keys(c, split(v, ',')); }, true},
        {"--api-key-file", "FILE", "more keys, one a line; a line that begins with # is a comment", add_key_file, true},
        {"-c --ctx-size", "N", "tokens of context, shared by all requests; 0 is the model's (default: 0)",
         [](Config& c, Text v) { c.model.context.size = whole(v, 0); }},
        {"-np --parallel", "N", "requests computed at once (default: 4)", set_parallel},
        {"-b --batch-size", "N", "most tokens in one engine call (default: 2048)",
         [](Config& c, Text v) { c.model.context.batch = whole(v, 1); }},
        {"-ub --ubatch-size", "N", "most tokens in one micro-batch (default: 512)",
         [](Config& c, Text v) { c.model.context.micro_batch = whole(v, 1); }},
        {"-t --threads", "N", "CPU threads (default: one per core)",
         [](Config& c, Text v) { c.model.context.threads = whole(v, -1, kMostThreads); }},
        {"-tb --threads-batch", "N", "CPU threads for prompts (default: as -t)",
         [](Config& c, Text v) { c.model.context.batch_threads = whole(v, -1, kMostThreads); }},
        {"-ngl --gpu-layers --n-gpu-layers", "N", "layers on the GPU: a number, all or auto (default: all)",
         [](Config& c, Text v) { c.model.model.gpu_layers = gpu_layers(v); }},
        {"-ot --override-tensor", "PATTERN=BUFFER,...", "where matching tensors go; adds up if repeated",
         add_overrides, true},
        {"-ncmoe --n-cpu-moe", "N", "keep the experts of the first N layers on the CPU",
         [](Config& c, Text v) { c.model.model.cpu_expert_layers = whole(v, 0, 4096); }},
        {"-fa --flash-attn", "on|off|auto", "flash attention (default: auto)",
         [](Config& c, Text v) { c.model.context.flash_attention = flash_attention(v); }},
        {"-ctk --cache-type-k", "TYPE", "the type of cached keys (default: f16)",
         [](Config& c, Text v) { c.model.context.key_type = cache_type(v); }},
        {"-ctv --cache-type-v", "TYPE", "the type of cached values (default: f16)",
         [](Config& c, Text v) { c.model.context.value_type = cache_type(v); }},
        {"-cram --cache-ram", "MIB", "RAM for saved state; -1 is no limit (default: a third of what is free)",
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
        {"--spec-type", "TYPES", "what drafts: none, or draft-mtp, draft-simple and ngram-mod, separated by commas (default: all there are)",
         add_draft_types, true},
        {"--spec-draft-n-max", "N", "draft this many tokens, whether it pays or not; more than 63 counts as 63 (default: chosen at each step)",
         [](Config& c, Text v) { c.model.drafts.control.length = whole(v, 0); }},
        {"--spec-draft-p-min --draft-p-min", "P", "end a model's draft before a token that it finds less likely (default: 0)",
         [](Config& c, Text v) { c.model.drafts.control.least_confidence = probability(v); }},
        {"-md --model-draft --spec-draft-model", "FILE", "a smaller GGUF model with the same tokens, to draft with",
         [](Config& c, Text v) { c.model.drafts.draft_model.path = v; }},
        {"-ngld --gpu-layers-draft --spec-draft-ngl", "N", "as -ngl, for that model (default: all)",
         [](Config& c, Text v) { c.model.drafts.draft_model.gpu_layers = gpu_layers(v); }},
        {"--chat-template-file", "FILE", "a Jinja template to use instead of the model's",
         [](Config& c, Text v) { c.model.template_file = v; }},
        {"--chat-template-kwargs", "JSON", "default variables for the template",
         [](Config& c, Text v) { add_variables(c, parse_json(v)); }},
        {"-rea --reasoning", "on|off|auto", "whether the model thinks first (default: auto, which is on)", set_reasoning},
        {"--reasoning-effort", "LEVEL", "how hard, for templates that take a level (default: the template's)", set_effort},
        {"--reasoning-budget", "N", "most tokens of reasoning in a reply (default: -1, no limit)",
         [](Config& c, Text v) { c.model.reasoning.budget = whole(v, -1); }},
        {"--reasoning-budget-message", "TEXT", "what ends the reasoning when the budget is spent",
         [](Config& c, Text v) { c.model.reasoning.budget_message = v; }},
        {"--reasoning-format", "FORMAT", "none leaves reasoning in the content; auto or deepseek part it (default: auto)",
         [](Config& c, Text v) { c.model.reasoning.set_format(v); }},
        {"--reasoning-preserve", "", "keep the reasoning of earlier turns, if the template can (the default)",
         [](Config& c, Text /*unused*/) { add_variables(c, {{"preserve_reasoning", true}}); }},
        {"--no-reasoning-preserve", "", "let the template drop it",
         [](Config& c, Text /*unused*/) { add_variables(c, {{"preserve_reasoning", false}}); }},
        {"--no-recall", "", "take earlier replies and tools as the client sends them",
         [](Config& c, Text /*unused*/) { c.model.chat.recall = false; }},
        {"--no-work-ahead", "", "compute nothing between requests",
         [](Config& c, Text /*unused*/) { c.model.chat.works_ahead = false; }},
        {"--keep-billing-header", "", "leave Claude Code's billing line in the prompt",
         [](Config& c, Text /*unused*/) { c.model.chat.keeps_billing_header = true; }},
        {"--sse-ping-interval", "SECONDS", "the longest silence in a stream; -1 is no limit (default: 10)",
         [](Config& c, Text v) { c.heartbeat_seconds = number(v); }},
        {"--jinja", "", "accepted for llama-server's sake: templates are always Jinja",
         [](Config& /*unused*/, Text /*unused*/) {}},
        {"--log-prompts-dir", "FOLDER", "write each request's prompt to a file there",
         [](Config& c, Text v) { c.model.prompt_log = v; }},
        {"-v --verbose", "", "show the engine's own log",
         [](Config& c, Text /*unused*/) { c.verbose = true; }},
        {"-n --predict --n-predict", "N", "tokens to generate where a request sets no limit (default: -1, no limit)",
         [](Config& c, Text v) { c.model.most_tokens = whole(v, -2); }},
        {"--samplers", "NAMES", "the samplers in order, separated by semicolons",
         [](Config& c, Text v) { set_sampling(c, &Sampling::stages, engine::stages_from_list(v)); }},
        {"--sampler-seq --sampling-seq", "LETTERS", "the same by letter (default: edskypmxt)",
         [](Config& c, Text v) { set_sampling(c, &Sampling::stages, engine::stages_from_letters(v)); }},
        {"--ignore-eos", "", "never end a reply by an end token",
         [](Config& c, Text /*unused*/) { set_sampling(c, &Sampling::ignore_eos, true); }},
        {"-l --logit-bias", "TOKEN+BIAS", "raise or lower a token's logit; adds up if repeated", add_bias, true},
    };
}
// clang-format on

}  // namespace

std::vector<Option> options() {
    std::vector<Option> all = server_options();
    std::ranges::transform(engine::sampling_numbers(), std::back_inserter(all), sampling_option);
    return all;
}

void read_environment(Config& config) {
    const std::string keys = os::environment("LLAMA_API_KEY");
    try {
        if (config.api_keys.empty() && !keys.empty()) add_keys(config, split(keys, ','));
    } catch (const InvalidInput& error) {
        throw InvalidInput(fmt::format("LLAMA_API_KEY: {}", error.what()));
    }
}

}  // namespace reprise::config
