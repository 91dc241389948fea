#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/context.h"
#include "scheduler/settings.h"
#include "serving/memory/layout.h"

namespace reprise::serving {

// Sets up a model's speculative decoding: as many of the requested drafters as the model and the engine allow.
class DrafterSetup {
public:
    // Loads the draft model, if there is one. Throws InvalidInput.
    DrafterSetup(const DraftSettings& settings, const engine::Model& model, engine::ContextSettings context);

    // Creates the target model's context, with the room that draft verification needs.
    engine::Context make_context(const engine::Model& model);
    // What that context, its model and the drafters have really taken.
    MemoryLayout layout(const Settings& settings, const engine::Model& model, engine::Context& context) const;
    // Adds the drafters to `scheduling`, and takes their share of its RAM. Call it once, with that context.
    scheduler::Settings join(engine::Context& context, scheduler::Settings scheduling);

private:
    void load_draft_model(const engine::Model& model);
    void leave_head_off(std::string_view reason);

    DraftSettings settings_;
    engine::HeadKind head_kind_;
    engine::Vocabulary vocabulary_;
    engine::ContextSettings context_;
    std::optional<engine::Model> draft_model_;
    std::optional<engine::Context> draft_context_;
    int shared_tokens_ = 0;
    std::vector<std::unique_ptr<speculation::Drafter>> drafters_;
};

}  // namespace reprise::serving
