#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/model.h"
#include "speculation/settings.h"

namespace reprise::serving {

struct Kinds {
    bool head = false;  // An MTP head, or Gemma's assistant.
    bool dflash = false;
    bool dspark = false;
    bool model = false;
    bool copier = false;

    // Either name of a drafter of blocks allows both, since the file says which it is.
    bool has(engine::HeadKind kind) const { return engine::drafts_blocks(kind) ? dflash || dspark : head; }
};

struct DraftSettings {
    std::optional<Kinds> asked;         // Nothing: all that there are.
    engine::ModelSettings draft_model;  // Its file may also be a draft head.
    speculation::Settings control;
    bool adds_copier = false;        // To those asked for.
    bool has_model_options = false;  // Whether any flag is about the draft model.
    // How the draft model's context differs from the model's.
    std::vector<std::function<void(engine::ContextSettings&)>> context_changes;

    engine::ContextSettings draft_context_beside(engine::ContextSettings context) const;
    // The rollback depth to request when a draft head or a draft model is used.
    int rollback() const;
    // The drafters to use, if there are such. It reads the header of the draft model's file.
    Kinds kinds() const;
    // Tells the engine which draft head to load, and how. Throws InvalidInput if the file is not of the kind asked for.
    void choose_head(engine::ModelSettings& model, engine::ContextSettings& context) const;

private:
    std::optional<engine::HeadKind> head_in_file() const;
};

}  // namespace reprise::serving
