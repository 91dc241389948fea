#include "serving/loaded_model.h"

#include "serving/memory/fitting.h"

namespace reprise::serving {
namespace {

std::unique_ptr<engine::Embedder> make_embedder(const Settings& settings, const engine::Model& model) {
    if (!settings.tasks.embeds && !engine::Embedder::is_reranker(model)) return nullptr;
    engine::ContextSettings context = settings.context;
    context.stages.clear();
    context.rollback = 0;
    context.pooling = settings.tasks.pooling;
    return std::make_unique<engine::Embedder>(model, context);
}

}  // namespace

LoadedModel::LoadedModel(const Settings& given, explain::RecordStore& records)
    : settings(ready_to_load(given)),
      prompt_log(given.prompt_log),
      weights(engine::Weights::of(given.model.path)),
      model(settings.model),
      vocabulary(model.vocabulary()),
      styles(given.chat, model),
      projector(given.projector.path.empty()
                    ? nullptr
                    : std::make_unique<engine::Projector>(given.projector, model, settings.context)),
      embedder(make_embedder(settings, model)),
      request_log({.spell = [this](TokenSpan tokens) { return vocabulary.text(tokens); },
                   .recalls = given.chat.recall,
                   .defers_edits = given.chat.defers_edits,
                   .how_stored_state_differs = [this] { return runner->cache_folder().found().difference; }},
                  records),
      runner(embedder && engine::Embedder::is_all_that(model)
                 ? nullptr
                 : std::make_unique<ModelRunner>(settings, weights, model, styles.plain().chat_template.source())),
      context_size(runner ? runner->context_size() : embedder->longest() + 1),
      slots(settings.context.sequences),
      prompts(vocabulary, styles.seams(), context_size),
      chat_prompts({vocabulary, styles, prompts}, given.chat, runner ? runner->cache_folder().recall() : nullptr),
      deferrer(chat_prompts, {vocabulary, styles, prompts}, runner ? runner->cache_folder().recall() : nullptr),
      predictor(chat_prompts, prompts, vocabulary, [this](cache::PredictedPrompt predicted) {
          runner->engine_thread().add_prediction(std::move(predicted));
      }) {
    if (runner) records.set_token_seconds(runner->engine_thread().first_costs().token);
}

LoadedModel::~LoadedModel() {
    predictor.stop();
    if (runner) runner->engine_thread().join();
}

void LoadedModel::stop() const {
    if (runner) runner->engine_thread().stop();
}

}  // namespace reprise::serving
