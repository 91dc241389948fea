#pragma once

#include <string>

namespace reprise::hub {

struct Settings {
    std::string repository;  // USER/MODEL[:QUANT]
    std::string file;        // In the repository. Empty: the quant chooses.
    std::string draft_repository;
    std::string url;
    std::string projector_url;
    std::string token;
    bool offline = false;
    bool finds_projector = true;

    bool names_a_model() const { return !repository.empty() || !url.empty(); }
};

}  // namespace reprise::hub
