#include "models/served_model.h"

#include <spdlog/spdlog.h>

#include "base/text.h"

#include "base/os.h"
#include "models/fitting.h"

namespace reprise::models {
namespace {

Settings completed(Settings settings) {
    settings.model.heads = settings.drafts.heads();
    if (settings.aliases.empty()) settings.aliases = {settings.model.path.string()};
    return fitted(std::move(settings));
}

std::string read_template(const std::filesystem::path& path) {
    std::string source = read_text_file(path);
    if (source.empty()) throw InvalidInput("the file is missing or empty");
    return source;
}

chat::Template load_template(const Settings& settings, const engine::Model& model) {
    const bool from_file = !settings.template_file.empty();
    const engine::Vocabulary vocabulary = model.vocabulary();
    try {
        return chat::Template({
            .source = from_file ? read_template(settings.template_file)
                                : model.metadata("tokenizer.chat_template").value_or(""),
            .start_text = vocabulary.start_text(),
            .end_text = vocabulary.end_text(),
            .tokenizer_adds_start = vocabulary.adds_start(),
            .variables = settings.template_variables,
        });
    } catch (const InvalidInput& error) {
        throw InvalidInput(
            from_file ? fmt::format("--chat-template-file {}: {}", settings.template_file.string(), error.what())
                      : fmt::format("{}: {}; give another with --chat-template-file", settings.model.path.string(),
                                    error.what()));
    }
}

ReplySettings reply_defaults(const Settings& settings, const engine::Model& model) {
    ReplySettings defaults{.most_tokens = settings.most_tokens, .reasoning = settings.reasoning};
    const auto advised = [&](std::string_view key, const auto& apply) {
        const std::string name = fmt::format("general.sampling.{}", key);
        try {
            if (const auto value = model.metadata(name)) apply(*value);
        } catch (const std::exception& error) {
            spdlog::warn("the model's {} is ignored: {}", name, error.what());
        }
    };
    for (const engine::SamplingNumber& number : engine::sampling_numbers()) {
        advised(number.gguf_key, [&](const std::string& value) { number.set(defaults.sampling, std::stod(value)); });
    }
    advised("sequence", [&](const std::string& value) { defaults.sampling.stages = engine::stages_from_list(value); });
    for (const auto& change : settings.sampling) change(defaults.sampling);
    for (const engine::LogitBias& entry : defaults.sampling.logit_bias) {
        if (!model.vocabulary().contains(entry.token))
            throw InvalidInput(fmt::format("--logit-bias: unknown token {}", entry.token));
    }
    return defaults;
}

// Call it once the weights and the context have taken their memory.
std::size_t default_ram_budget(const StateShape& shape) {
    // With less, nothing could pass through to the disk.
    const std::size_t least = (std::size_t{64} << 20U) + (2 * shape.whole_checkpoint_bytes());
    return std::max(least, os::spare_memory().value_or(0) / 3);
}

}  // namespace

ServedModel::ServedModel(const Settings& settings)
    : settings_(completed(settings)),
      prompt_log_(settings.prompt_log),
      weights_(engine::Weights::of(settings.model.path)),
      model_(settings_.model),
      vocabulary_(model_.vocabulary()),
      template_(load_template(settings, model_)),
      format_(chat::ReplyFormat::of(template_)),
      reasoning_markup_(vocabulary_.tokenize(format_.reasoning_markup(), {})),
      all_markup_(vocabulary_.tokenize(format_.reasoning_markup() + format_.call_markup(), {})),
      compiler_(vocabulary_, format_),
      defaults_(reply_defaults(settings, model_)),
      drafters_(settings.drafts, model_, settings_.context),
      context_(drafters_.make_context(model_)),
      context_size_(context_.size()),
      ram_budget_(settings.cache.ram.value_or(default_ram_budget(context_.shape()))),
      disk_cache_(settings.cache, engine::Identity::of(weights_, model_, settings.context, context_size_),
                  template_.source()),
      prompts_(vocabulary_, {template_.seams_between_messages(), template_.seam_before_tool_result()}, context_size_),
      chat_prompts_({vocabulary_, template_, format_, prompts_}, settings.chat, disk_cache_.recall()),
      foresight_(chat_prompts_, prompts_, vocabulary_,
                 [this](scheduler::Forecast forecast) { worker_.expect(std::move(forecast)); }),
      worker_(context_, drafters_.join(context_, {.cache_bytes = ram_budget_,
                                                  .pinned_costs = settings.cache.pinned_costs,
                                                  .disk = disk_cache_.states(),
                                                  .warms_up = settings.warms_up})) {
    log_start();
}

void ServedModel::log_start() const {
    const StateShape& shape = context_.shape();
    const cache::Costs& costs = worker_.first_costs();
    const std::size_t checkpoint = shape.whole_checkpoint_bytes();
    spdlog::info("model: {}, {} tokens of context for up to {} requests at once", facts().description, context_size_,
                 context_.sequences());
    spdlog::info("state: {} bytes a token, checkpoint {} bytes", shape.span.per_token, checkpoint);
    spdlog::info("costs: {:.3f} ms a prompt token, {:.2f} ms a split, {:.3f} ms a MiB copied", 1e3 * costs.token,
                 1e3 * costs.split, 1e3 * costs.copy(std::size_t{1} << 20U));
    spdlog::info("RAM for saved state: {} (--cache-ram)", describe_budget(ram_budget_));
    disk_cache_.log_start();
    if (checkpoint > ram_budget_) {
        spdlog::warn("--cache-ram cannot hold one checkpoint: a prompt is reused only if it continues a live one");
    }
}

Replies ServedModel::complete(const std::vector<prompt::Prompt>& prompts, const ReplySettings& settings) {
    if (prompt_log_.enabled()) {
        std::string text;
        for (const prompt::Prompt& prompt : prompts)
            text += (text.empty() ? "" : "\n") + vocabulary_.text(prompt.tokens);
        prompt_log_.write(text);
    }
    return start(prompts, settings, {.rules = {.constraint = compiler_.compile(settings.demands, "", "")}});
}

Replies ServedModel::chat(chat::Conversation conversation, const ReplySettings& settings) {
    conversation.most_reply_tokens = settings.most_tokens;
    const bool cannot_rewind = context_.shape().needs_checkpoints();
    const auto turn = std::make_shared<const Turn>(chat_prompts_.prepare(std::move(conversation), cannot_rewind));
    ReplyPlan plan = plan_reply(*turn, settings);
    if (prompt_log_.enabled()) prompt_log_.write(turn->text);
    if (turn->conversation.add_generation_prompt && !turn->conversation.continues_reply()) {
        const bool works_ahead = settings_.chat.works_ahead && settings.reuse && settings.choices == 1;
        plan.on_outcome = [this, turn, works_ahead](Outcome outcome) {
            chat_prompts_.remember(*turn, outcome);
            if (works_ahead) foresight_.consider(turn, std::move(outcome));
        };
    }
    return start({turn->prompt}, settings, plan);
}

ReplyPlan ServedModel::plan_reply(const Turn& turn, const ReplySettings& settings) const {
    const chat::Conversation& conversation = turn.conversation;
    const bool continues = conversation.continues_reply();
    const bool may_call =
        !conversation.callable_tools().empty() && settings.demands.tool_choice != grammar::ToolChoice::none;
    ReplyPlan plan{.shown_controls = may_call ? all_markup_ : reasoning_markup_,
                   .rules = {.constraint = compiler_.compile(
                                 settings.demands, conversation.callable_tools(),
                                 continues ? std::optional(conversation.messages.back().content) : std::nullopt)}};
    if (!plan.rules.constraint)
        plan.rules.call_constraint = compiler_.compile_calls(settings.demands, conversation.callable_tools());
    plan.parser = {format_,
                   turn.text,
                   {.tools = may_call ? std::make_shared<chat::Tools>(conversation.callable_tools()) : nullptr,
                    .single_call = !settings.demands.parallel_calls,
                    .calls_end_reasoning = !plan.rules.constraint && !plan.rules.call_constraint,
                    .inline_reasoning = !settings.reasoning.split,
                    .continues_content = continues}};
    plan.rules.add_for_chat(settings, format_, plan.parser, vocabulary_);
    if (continues && settings.repeats_beginning) {
        const chat::Message& begun = conversation.messages.back();
        plan.given = {.reasoning = begun.reasoning.value_or(""), .content = begun.content};
    }
    return plan;
}

Replies ServedModel::start(const std::vector<prompt::Prompt>& prompts, const ReplySettings& settings,
                           const ReplyPlan& plan) {
    const auto channel = std::make_shared<Channel>();
    std::vector<scheduler::Request> requests;
    for (const prompt::Prompt& prompt : prompts) {
        ReplySettings own = settings;
        for (int choice = 0; choice < settings.choices; ++choice) {
            auto generation =
                std::make_shared<Generation>(vocabulary_, own, plan, prompt.tokens, context_size_,
                                             Generation::Address{.channel = channel, .reply = count(requests)});
            requests.push_back({.prompt = prompt,
                                .reuse = own.reuse,
                                .most_tokens = own.most_tokens,
                                .listener = std::move(generation)});
            if (own.sampling.seed != engine::SamplingSettings::kRandomSeed) ++own.sampling.seed;
        }
    }
    Replies replies(channel, count(requests));
    worker_.submit(std::move(requests));
    return replies;
}

}  // namespace reprise::models
