// Prompts that no template has made.
#pragma once

#include "api/routes.h"

namespace reprise::api {

// A text, or an array of token ids and texts.
Tokens read_tokens(const Field& field, const serving::ServedModel& model, engine::Vocabulary::Specials specials);
// Several of those, if it is an array without a token id of its own.
std::vector<Field> read_list(const Field& field, int most);

std::vector<cache::Prompt> read_prompts(const Call& call, int choices);
cache::Prompt read_infill(const Call& call, int max_tokens);

}  // namespace reprise::api
