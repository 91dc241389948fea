// Which draft head a GGUF file holds, and whether it fits a model.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "engine/model.h"

namespace reprise::engine {

struct HeadFile {
    HeadKind kind = HeadKind::mtp;
    bool has_model = false;  // Whether the file is a whole model too, whose MTP head this is.
    bool is_tested = false;  // Whether reprise has been run with a head of this architecture.

    // Returns nothing if the file is missing or has no head.
    static std::optional<HeadFile> find(const std::filesystem::path& path);
};

std::string_view name_of(HeadKind kind);

// Throws InvalidInput, which names the cause, unless `head` was made for models like `model`.
void check_head_fits(const Model& head, const Model& model);

// Returns how many tokens the two have in common: vocabularies of one family may be padded to different sizes. Throws
// InvalidInput if the drafter spells one of those differently.
int count_shared_tokens(const Model& drafter, const Model& model);

}  // namespace reprise::engine
