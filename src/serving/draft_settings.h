#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/settings.h"
#include "speculation/settings.h"

namespace reprise::serving {

struct Kinds {
    bool head = false;
    bool model = false;
    bool copier = false;
};

struct DraftSettings {
    std::optional<Kinds> asked;  // Nothing: all that there are.
    engine::ModelSettings draft_model;
    speculation::Settings control;
    bool adds_copier = false;        // To those asked for.
    bool has_model_options = false;  // Whether any flag is about the draft model.
    // How the draft model's context differs from the model's.
    std::vector<std::function<void(engine::ContextSettings&)>> context_changes;

    // The draft model is loaded as `model` is, and on its devices unless it has its own.
    engine::ModelSettings draft_model_beside(const engine::ModelSettings& model) const;
    engine::ContextSettings draft_context_beside(engine::ContextSettings context) const;
    // The rollback depth to request when an MTP head or a draft model is used.
    int rollback() const;

    Kinds kinds() const {
        if (control.length == 0 || control.longest == 0) return {};
        Kinds kinds = asked.value_or(Kinds{.head = true, .model = !draft_model.path.empty(), .copier = true});
        kinds.copier = kinds.copier || adds_copier;
        return kinds;
    }

    engine::Heads heads() const {
        if (!kinds().head) return engine::Heads::none;
        return asked ? engine::Heads::any : engine::Heads::tested;
    }
};

}  // namespace reprise::serving
