#include "serving/served_model.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "generate/chat_plan.h"

namespace reprise::serving {
namespace {

void check_demands(const grammar::Demands& demands, const grammar::Compiler& compiler) {
    if (!demands.gbnf.empty() && !demands.schema.empty())
        throw InvalidInput("--grammar cannot go together with --json-schema");
    try {
        compiler.compile(demands, "", "");
    } catch (const InvalidInput& error) {
        throw InvalidInput(fmt::format("{}: {}", demands.gbnf.empty() ? "--json-schema" : "--grammar", error.what()));
    }
}

generate::ReplySettings reply_defaults(const Settings& settings, const engine::Model& model,
                                       const grammar::Compiler& compiler) {
    check_demands(settings.demands, compiler);
    generate::ReplySettings defaults{.stops = settings.stops,
                                     .max_tokens = settings.max_tokens,
                                     .is_cached = settings.reuses_prompts,
                                     .shows_control_tokens = settings.shows_control_tokens,
                                     .reasoning = settings.reasoning,
                                     .demands = settings.demands};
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

// Takes over what the load has settled: the downloaded files, and the sizes that fit the memory.
Settings as_loaded(Settings own, const Settings& loaded) {
    own.model = loaded.model;
    own.context = loaded.context;
    own.projector = loaded.projector;
    own.cache = loaded.cache;
    own.drafts = loaded.drafts;
    own.fit = loaded.fit;
    if (own.aliases.empty()) own.aliases = loaded.aliases;
    return own;
}

}  // namespace

ServedModel::ServedModel(LoadedModel& loaded, const Settings& own)
    : loaded_(loaded),
      settings_(as_loaded(own, loaded.settings)),
      defaults_(reply_defaults(own, loaded.model, loaded.styles.plain().compiler)) {}

std::string ServedModel::template_variables(const Json& requested) const {
    const std::string& own = settings_.chat.template_variables;
    if (own == loaded_.settings.chat.template_variables) return to_text(requested);  // The template has them already.
    Json variables = parse_json(own);
    variables.update(requested);
    return to_text(variables);
}

ModelRunner& ServedModel::runner() const {
    if (!loaded_.runner)
        throw InvalidInput(loaded_.embedder->ranks() ? "this model only reranks" : "this model gives only embeddings");
    return *loaded_.runner;
}

Replies ServedModel::complete(const std::vector<cache::Prompt>& prompts, const generate::ReplySettings& settings,
                              const explain::Caller& caller) {
    if (loaded_.prompt_log.enabled()) {
        std::string text;
        for (const cache::Prompt& prompt : prompts)
            text += (text.empty() ? "" : "\n") + loaded_.vocabulary.text(prompt.tokens);
        loaded_.prompt_log.write(text);
    }
    const grammar::Compiler& compiler = loaded_.styles.plain().compiler;
    generate::Rules rules{.constraint = compiler.compile(settings.demands, "", "")};
    if (rules.constraint) rules.letters = compiler.letters();
    return start(prompts, settings, {.rules = std::move(rules)}, {.caller = caller});
}

std::optional<prompt::DeferredPrompt> ServedModel::defer_edits(const prompt::Turn& turn, bool is_submitted) {
    if (!loaded_.runner || !loaded_.runner->reuses_prompts()) return std::nullopt;
    return loaded_.deferrer.choose(turn, [&](const std::vector<Path>& prompts) {
        return loaded_.runner->engine_thread().resume_points(prompts, is_submitted);
    });
}

// It gives up a deferred prompt whose withdrawn tools cannot be kept from being called.
generate::ReplyPlan ServedModel::plan_reply(const prompt::Turn& turn, std::optional<prompt::DeferredPrompt>& deferred,
                                            const generate::ReplySettings& settings) const {
    const auto plan = [&](const prompt::RenderedPrompt& rendered, bool withdraws_tools) {
        return generate::plan_chat_reply({.conversation = turn.conversation,
                                          .prompt_text = rendered.text,
                                          .describes_other_tools = withdraws_tools || turn.conversation.has_kept_tools,
                                          .parses_reply = settings_.chat.parses_replies},
                                         settings, loaded_.styles.of(turn.conversation), loaded_.vocabulary);
    };
    try {
        if (deferred) return plan(deferred->rendered, deferred->deferral.withdraws_tools);
    } catch (const InvalidInput&) {
        deferred.reset();
    }
    return plan(turn.rendered, false);
}

ServedModel::LazyTurn ServedModel::without_recall(const std::shared_ptr<const prompt::Turn>& turn,
                                                  bool drops_kept_tools) const {
    return std::async(std::launch::deferred, [&loaded = loaded_, turn, drops_kept_tools] {
        std::optional<prompt::Turn> made = loaded.chat_prompts.without_recall(*turn, drops_kept_tools);
        return made ? std::make_shared<const prompt::Turn>(std::move(*made)) : turn;
    });
}

ServedModel::LazyTurn ServedModel::plan_ending(generate::ReplyPlan& plan,
                                               const std::shared_ptr<const prompt::Turn>& turn,
                                               const std::optional<prompt::DeferredPrompt>& deferred,
                                               const generate::ReplySettings& settings) {
    LazyTurn bare = without_recall(turn, false);
    const LazyTurn as_sent = turn->conversation.has_kept_tools ? without_recall(turn, true) : bare;
    plan.shorter_prompt = [as_sent, length = (deferred ? deferred->prompt : turn->prompt).tokens.size()] {
        const cache::Prompt& shorter = as_sent.get()->prompt;
        return shorter.tokens.size() < length ? &shorter : nullptr;
    };
    if (!settings.is_cached || !turn->conversation.add_generation_prompt || turn->conversation.continues_reply())
        return bare;

    prompt::NextTurnPredictor::Task task{.turn = turn, .max_reply_tokens = settings.max_tokens};
    if (deferred) task.on_exact_cached = [is_replaced = deferred->is_replaced] { *is_replaced = true; };
    const bool works_ahead = settings_.chat.works_ahead && settings.choices == 1 && runner().reuses_prompts();
    plan.on_outcome = [&loaded = loaded_, bare, as_sent, works_ahead, task](prompt::FinishedReply outcome) {
        prompt::NextTurnPredictor::Task answered = task;
        if (outcome.changed_prompt) {
            answered.turn = as_sent.get();
            answered.on_exact_cached = nullptr;
        }
        loaded.chat_prompts.remember(*answered.turn, *(outcome.changed_prompt ? as_sent : bare).get(), outcome);
        answered.outcome = std::move(outcome);
        if (works_ahead) loaded.predictor.consider(std::move(answered));
    };
    return bare;
}

std::string ServedModel::prompt_text(const chat::Conversation& conversation) {
    try {
        const prompt::Turn turn = loaded_.chat_prompts.prepare(conversation);
        const std::optional<prompt::DeferredPrompt> deferred = defer_edits(turn, false);
        return (deferred ? deferred->rendered : turn.rendered).text;
    } catch (const prompt::TooLong&) {
        return loaded_.chat_prompts.plain_text_of(conversation);
    }
}

Replies ServedModel::chat(chat::Conversation conversation, const generate::ReplySettings& settings,
                          const explain::Caller& caller) {
    // With several choices nothing is prefilled ahead, so the exact prompt would never take over.
    if (settings.choices > 1) conversation.may_defer = false;
    const bool cannot_rewind = runner().shape().needs_checkpoints();
    const auto turn =
        std::make_shared<const prompt::Turn>(loaded_.chat_prompts.prepare(std::move(conversation), cannot_rewind));
    std::optional<prompt::DeferredPrompt> deferred = defer_edits(*turn, true);
    generate::ReplyPlan plan = plan_reply(*turn, deferred, settings);
    const cache::Prompt& prompt = deferred ? deferred->prompt : turn->prompt;
    if (loaded_.prompt_log.enabled()) loaded_.prompt_log.write((deferred ? deferred->rendered : turn->rendered).text);
    if (!turn->conversation.tools.empty() && !tool_template().prints_tools()) {
        spdlog::warn(
            "the request has tools, but the chat template does not show them to the model; give one that does with "
            "--chat-template-file");
    }
    const LazyTurn bare = plan_ending(plan, turn, deferred, settings);
    Replies replies = start({prompt}, settings, plan,
                            {.prompt = {turn, &turn->prompt},
                             .conversation = {turn, &turn->conversation},
                             .deferral = deferred ? std::optional(deferred->deferral) : std::nullopt,
                             .deferred_prompt = deferred ? std::make_shared<const cache::Prompt>(prompt) : nullptr,
                             .caller = caller});
    loaded_.chat_prompts.remember_request(*turn);
    loaded_.deferrer.remember(*turn, std::move(deferred));
    bare.wait();  // It is rendered only now, so that the prefill does not wait for it.
    return replies;
}

Replies ServedModel::start(const std::vector<cache::Prompt>& prompts, const generate::ReplySettings& settings,
                           const generate::ReplyPlan& plan, explain::Subject subject) {
    scheduler::EngineThread& engine_thread = runner().engine_thread();
    const bool is_cached = settings.is_cached && runner().reuses_prompts();
    const auto channel = std::make_shared<generate::Channel>();
    std::vector<scheduler::Request> requests;
    std::vector<std::shared_ptr<explain::RequestLog::Entry>> entries;
    for (const cache::Prompt& prompt : prompts) {
        generate::ReplySettings own = settings;
        own.is_cached = is_cached;
        if (!subject.conversation) subject.prompt = std::make_shared<const cache::Prompt>(prompt);
        for (int choice = 0; choice < settings.choices; ++choice) {
            entries.push_back(std::make_shared<explain::RequestLog::Entry>(
                loaded_.request_log, subject, is_cached, entries.empty() ? nullptr : entries.front()));
            const auto enter_rest = [&log = loaded_.request_log, is_cached, caller = subject.caller,
                                     first = entries.front()](const cache::Prompt& rest) {
                return std::make_shared<explain::RequestLog::Entry>(
                    log, explain::Subject{.prompt = std::make_shared<const cache::Prompt>(rest), .caller = caller},
                    is_cached, first);
            };
            subject.conversation.reset();  // Only the first choice is compared with earlier conversations.
            generate::Generation::Address address{.channel = channel,
                                                  .reply = count(requests),
                                                  .slots = &loaded_.slots,
                                                  .finisher = &loaded_.finisher,
                                                  .progress_log = &loaded_.progress_log,
                                                  .model = name() == settings_.model.path.string() ? "" : name(),
                                                  .entry = entries.back(),
                                                  .engine_thread = &engine_thread,
                                                  .enter_rest = enter_rest};
            const auto generation = std::make_shared<generate::Generation>(loaded_.vocabulary, own, plan, prompt,
                                                                           loaded_.context_size, std::move(address));
            requests.push_back({.prompt = prompt,
                                .is_cached = own.is_cached,
                                .max_tokens = own.max_tokens,
                                .listener = generation,
                                .temperature = own.sampling.temperature,
                                .phrases = plan.phrases,
                                .id = generation->id()});
            if (own.sampling.seed != engine::SamplingSettings::kRandomSeed) ++own.sampling.seed;
        }
    }
    Replies replies(channel, count(requests), subject.deferral);
    engine_thread.submit(std::move(requests));
    for (const auto& entry : entries) entry->prepare();
    return replies;
}

}  // namespace reprise::serving
