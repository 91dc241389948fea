#pragma once

#include <memory>

#include "engine/embedder.h"
#include "engine/vision/projector.h"
#include "explain/progress_log.h"
#include "generate/slots.h"
#include "prompt/chat_style.h"
#include "prompt/edit_deferrer.h"
#include "prompt/next_turn_predictor.h"
#include "prompt/prompt_maker.h"
#include "serving/model_runner.h"
#include "serving/prompt_log.h"

namespace reprise::serving {

// All that one load of a model makes: its weights, context, cache, templates and threads. Requests reach it through a
// ServedModel, of which it has one for each name under which it is offered. Thread-safe.
struct LoadedModel {
    // `records` is not owned, and must outlive it.
    LoadedModel(const Settings& given, explain::RecordStore& records);
    ~LoadedModel();

    // Ends every reply with an error.
    void stop() const;

    Settings settings;  // They have been fitted to the memory.
    PromptLog prompt_log;
    engine::Weights weights;  // The files' identity, taken before the load.
    engine::Model model;
    engine::Vocabulary vocabulary;
    prompt::ChatStyles styles;
    std::unique_ptr<engine::Projector> projector;
    std::unique_ptr<engine::Embedder> embedder;
    explain::RequestLog request_log;
    std::unique_ptr<ModelRunner> runner;  // Null for a model that gives only embeddings.
    int context_size;
    generate::Slots slots;
    prompt::PromptMaker prompts;
    prompt::ChatPrompts chat_prompts;
    prompt::EditDeferrer deferrer;
    prompt::NextTurnPredictor predictor;
    explain::ProgressLog progress_log;
    // Its tasks use the members above, so it is destroyed first, after the engine thread has ended every reply.
    TaskQueue finisher{[this] { progress_log.update(); }};
};

}  // namespace reprise::serving
