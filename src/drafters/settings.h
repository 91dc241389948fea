#pragma once

#include <optional>

#include "engine/settings.h"
#include "speculation/settings.h"

namespace reprise::drafters {

struct Kinds {
    bool head = false;
    bool model = false;
    bool copier = false;
};

struct Settings {
    std::optional<Kinds> asked;  // Nothing: all that there are.
    engine::ModelSettings draft_model;
    speculation::Settings control;

    Kinds kinds() const {
        if (control.length == 0) return {};
        return asked.value_or(Kinds{.head = true, .model = !draft_model.path.empty(), .copier = true});
    }

    engine::Heads heads() const {
        if (!kinds().head) return engine::Heads::none;
        return asked ? engine::Heads::any : engine::Heads::tested;
    }
};

}  // namespace reprise::drafters
