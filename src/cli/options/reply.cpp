// Templates, reasoning and the form of replies.
#include <fmt/format.h>

#include "chat/json.h"
#include "cli/options.h"
#include "cli/values.h"

namespace reprise::cli {
namespace {

void add_variables(Config& config, const Json& more) {
    if (!more.is_object()) throw InvalidInput("must be a JSON object");
    std::string& text = config.model.chat.template_variables;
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

// Name and text cannot be confused: a template without a tag would ignore the messages.
void set_template(Config& config, Text text) {
    if (text.empty()) return;
    if (text != "chatml" && !contains(text, "{{") && !contains(text, "{%")) {
        throw InvalidInput(
            fmt::format("must be Jinja text or chatml, not '{}': llama.cpp's other built-in templates know "
                        "no tools or reasoning. Leave it out to use the model's own",
                        text));
    }
    config.model.chat.template_text = text == "chatml" ? "" : text;
}

void set_template_file(Config& config, Text path) {
    config.model.chat.template_file = utf8_path(path);
    config.model.chat.template_text.reset();
}

void set_jinja(Config& config, bool on) {
    if (!on) config.log.notices.emplace_back("has no effect: templates are always rendered as Jinja");
}

std::string contents(Text path) {
    std::string text = utf8_file(path);
    if (trim(text).empty()) throw InvalidInput(fmt::format("cannot read {}, or it is empty", path));
    return text;
}

void set_schema(Config& config, Text text) {
    const Json schema = parse_json(text);
    if (!schema.is_object()) throw InvalidInput("must be a JSON object");
    config.model.demands.schema = to_text(schema);
}

void add_stop(Config& config, Text text) {
    if (text.empty()) throw InvalidInput("must not be empty");
    config.typed.stops.push_back(text);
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
         [](Config& c, Text v) { c.model.max_tokens = whole(v, -2); }},
        {"-r --reverse-prompt", "TEXT", "a stop string for requests that have none", add_stop, true},
        toggle("-e --escape", "--no-escape", R"(read \n, \t, \xHH and their like in -r and --dry-sequence-breaker (default: on))",
               [](Config& c, bool on) { c.typed.have_escapes = on; }),
        {"-sp --special", "", "write control tokens into replies",
         [](Config& c, Text /*unused*/) { c.model.shows_control_tokens = true; }},
        {"--grammar", "GBNF", "the form of replies, for requests that ask for none",
         [](Config& c, Text v) { c.model.demands.gbnf = v; }},
        {"--grammar-file", "FILE", "the same from a file",
         [](Config& c, Text v) { c.model.demands.gbnf = contents(v); }},
        {"-j --json-schema", "JSON", "as --grammar, by a JSON schema", set_schema},
        {"-jf --json-schema-file", "FILE", "the same from a file",
         [](Config& c, Text v) { set_schema(c, contents(v)); }},
        {"--log-prompts-dir", "FOLDER", "write each request's prompt to a file there",
         [](Config& c, Text v) { c.model.prompt_log = v; }},
        refused("-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v --tts-speaker-file LLAMA_ARG_HF_REPO_V LLAMA_ARG_HF_FILE_V", "NAME", kNoSpeech),
        refused("--tts-use-guide-tokens", "", kNoSpeech),
    };
}

// clang-format on

}  // namespace reprise::cli
