// Templates, reasoning and sampling.
#include <fmt/ranges.h>

#include <charconv>

#include "chat/json.h"
#include "config/options.h"
#include "config/values.h"

namespace reprise::config {
namespace {

using Sampling = engine::SamplingSettings;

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

// Name and text cannot be confused: a template without a tag would ignore the messages.
void set_template(Config& config, Text text) {
    if (text.empty()) return;
    if (text != "chatml" && !contains(text, "{{") && !contains(text, "{%")) {
        throw InvalidInput(
            fmt::format("must be Jinja text or chatml, not '{}': llama.cpp's other built-in templates know "
                        "no tools or reasoning. Leave it out to use the model's own",
                        text));
    }
    config.model.template_text = text == "chatml" ? "" : text;
}

void set_template_file(Config& config, Text path) {
    config.model.template_file = path;
    config.model.template_text.reset();
}

void set_jinja(Config& config, bool on) {
    if (!on) config.log.notices.emplace_back("has no effect: templates are always rendered as Jinja");
}

std::string contents(Text path) {
    std::string text = read_text_file(path);
    if (trim(text).empty()) throw InvalidInput(fmt::format("cannot read {}, or it is empty", path));
    return text;
}

void set_schema(Config& config, Text text) {
    const Json schema = parse_json(text);
    if (!schema.is_object()) throw InvalidInput("must be a JSON object");
    config.model.demands = {.schema = to_text(schema)};
}

void add_sequence_breaker(Config& config, Text text) {
    std::vector<std::string> breakers = config.typed.sequence_breakers.value_or(std::vector<std::string>());
    breakers.push_back(text);
    if (text == "none") breakers.clear();
    config.typed.sequence_breakers = std::move(breakers);
}

void add_stop(Config& config, Text text) {
    if (text.empty()) throw InvalidInput("must not be empty");
    config.typed.stops.push_back(text);
}

// Takes what follows a backslash. As in llama-server, an unknown escape stays as it is.
char take_escape(std::string_view& rest) {
    constexpr std::string_view kLetters = "nrt'\"\\";
    constexpr std::string_view kMeanings = "\n\r\t'\"\\";
    if (const std::size_t found = kLetters.find(rest.front()); found != std::string_view::npos) {
        rest.remove_prefix(1);
        return kMeanings[found];
    }
    unsigned char byte = 0;
    if (rest.size() < 3 || rest.front() != 'x') return '\\';
    if (std::from_chars(rest.data() + 1, rest.data() + 3, byte, 16).ptr != rest.data() + 3) return '\\';
    rest.remove_prefix(3);
    return static_cast<char>(byte);
}

std::string unescaped(std::string_view rest) {
    std::string text;
    while (!rest.empty()) {
        const char next = take(rest, 1).front();
        text += next == '\\' && !rest.empty() ? take_escape(rest) : next;
    }
    return text;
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

}  // namespace

// clang-format off
std::vector<Option> reply_options() {
    constexpr const char* kNoSpeech = "reprise generates no speech";
    return {
        {"-a --alias LLAMA_ARG_ALIAS", "NAMES", "the model's names in the API, separated by commas (default: its path)",
         [](Config& c, Text v) { c.model.aliases = list_of(v); }},
        {"--chat-template LLAMA_ARG_CHAT_TEMPLATE", "JINJA", "a template's text, or chatml, to use instead of the model's", set_template},
        {"--chat-template-file LLAMA_ARG_CHAT_TEMPLATE_FILE", "FILE", "the same from a file", set_template_file},
        {"--chat-template-kwargs LLAMA_ARG_CHAT_TEMPLATE_KWARGS LLAMA_CHAT_TEMPLATE_KWARGS", "JSON", "default variables for the template",
         [](Config& c, Text v) { add_variables(c, parse_json(v)); }},
        toggle("--jinja LLAMA_ARG_JINJA", "--no-jinja", "templates are always Jinja; turning this off gives a notice", set_jinja),
        toggle("--prefill-assistant LLAMA_ARG_PREFILL_ASSISTANT", "--no-prefill-assistant", "continue a last message from the assistant (default: on)",
               [](Config& c, bool on) { c.model.chat.continues_replies = on; }),
        toggle("--skip-chat-parsing LLAMA_ARG_SKIP_CHAT_PARSING", "--no-skip-chat-parsing", "leave reasoning and tool calls in the content (default: off)",
               [](Config& c, bool on) { c.model.chat.parses_replies = !on; }),
        {"-rea --reasoning LLAMA_ARG_REASONING", "[on|off|auto]", "whether the model thinks first (default: auto, which is on)", set_reasoning},
        {"--reasoning-effort LLAMA_ARG_REASONING_EFFORT", "LEVEL", "how hard, for templates that take a level (default: the template's)", set_effort},
        {"--reasoning-budget LLAMA_ARG_THINK_BUDGET", "N", "most tokens of reasoning in a reply (default: -1, no limit)",
         [](Config& c, Text v) { c.model.reasoning.budget = whole(v, -1); }},
        {"--reasoning-budget-message LLAMA_ARG_THINK_BUDGET_MESSAGE", "TEXT", "what ends the reasoning when the budget is spent",
         [](Config& c, Text v) { c.model.reasoning.budget_message = v; }},
        {"--reasoning-format LLAMA_ARG_THINK", "FORMAT", "none leaves reasoning in the content; auto or deepseek part it (default: auto)",
         [](Config& c, Text v) { c.model.reasoning.set_format(v); }},
        {"--think", "", "as --reasoning-format deepseek",
         [](Config& c, Text /*unused*/) { c.model.reasoning.set_format("deepseek"); }},
        toggle("--reasoning-preserve LLAMA_ARG_REASONING_PRESERVE", "--no-reasoning-preserve", "keep the reasoning of earlier turns, if the template can (default: on)",
               [](Config& c, bool on) { add_variables(c, {{"preserve_reasoning", on}}); }),
        {"-n --predict --n-predict LLAMA_ARG_N_PREDICT", "N", "tokens to generate where a request sets no limit (default: -1, no limit)",
         [](Config& c, Text v) { c.model.most_tokens = whole(v, -2); }},
        {"-r --reverse-prompt", "TEXT", "a stop string for requests that have none", add_stop, true},
        toggle("-e --escape", "--no-escape", R"(read \n, \t, \xHH and their like in -r and --dry-sequence-breaker (default: on))",
               [](Config& c, bool on) { c.typed.have_escapes = on; }),
        {"-sp --special", "", "write control tokens into replies",
         [](Config& c, Text /*unused*/) { c.model.shows_control_tokens = true; }},
        {"--grammar", "GBNF", "the form of replies, for requests that ask for none",
         [](Config& c, Text v) { c.model.demands = {.gbnf = v}; }},
        {"--grammar-file", "FILE", "the same from a file",
         [](Config& c, Text v) { c.model.demands = {.gbnf = contents(v)}; }},
        {"-j --json-schema", "JSON", "as --grammar, by a JSON schema", set_schema},
        {"-jf --json-schema-file", "FILE", "the same from a file",
         [](Config& c, Text v) { set_schema(c, contents(v)); }},
        {"--log-prompts-dir", "FOLDER", "write each request's prompt to a file there",
         [](Config& c, Text v) { c.model.prompt_log = v; }},
        refused("-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v --tts-speaker-file LLAMA_ARG_HF_REPO_V LLAMA_ARG_HF_FILE_V", "NAME", kNoSpeech),
        refused("--tts-use-guide-tokens", "", kNoSpeech),
    };
}

std::vector<Option> sampling_options() {
    std::vector<Option> all = {
        {"--samplers", "NAMES", "the samplers in order, separated by semicolons",
         [](Config& c, Text v) { set_sampling(c, &Sampling::stages, engine::stages_from_list(v)); }},
        {"--sampler-seq --sampling-seq", "LETTERS", "the same by letter (default: edskypmxt)",
         [](Config& c, Text v) { set_sampling(c, &Sampling::stages, engine::stages_from_letters(v)); }},
        {"--ignore-eos", "", "never end a reply by an end token",
         [](Config& c, Text /*unused*/) { set_sampling(c, &Sampling::ignore_eos, true); }},
        {"-l --logit-bias", "TOKEN+BIAS", "raise or lower a token's logit; adds up if repeated", add_bias, true},
        {"--dry-sequence-breaker", "TEXT", "what ends a repetition for DRY, or none; adds up if repeated (default: a line end, colon, quote or star)",
         add_sequence_breaker, true},
        needless("-bs --backend-sampling LLAMA_ARG_BACKEND_SAMPLING", "", "tokens are sampled on the CPU, by the same rules"),
    };
    std::ranges::transform(engine::sampling_numbers(), std::back_inserter(all), sampling_option);
    return all;
}
// clang-format on

void settle_typed_texts(Config& config) {
    const auto read = [&](std::vector<std::string> texts) {
        if (config.typed.have_escapes) std::ranges::transform(texts, texts.begin(), unescaped);
        return texts;
    };
    config.model.stops = read(config.typed.stops);
    if (const auto breakers = config.typed.sequence_breakers) {
        set_sampling(config, &Sampling::dry_sequence_breakers, read(*breakers));
    }
}

}  // namespace reprise::config
