// Templates, reasoning and sampling.
#include <fmt/ranges.h>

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
    return {
        {"-a --alias", "NAMES", "the model's names in the API, separated by commas (default: its path)",
         [](Config& c, Text v) { c.model.aliases = split(v, ','); }},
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

std::vector<Option> sampling_options() {
    std::vector<Option> all;
    std::ranges::transform(engine::sampling_numbers(), std::back_inserter(all), sampling_option);
    return all;
}

}  // namespace reprise::config
