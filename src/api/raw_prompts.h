// Reads prompts that bypass the chat template.
#pragma once

#include "api/routes.h"

namespace reprise::api {

// A text, or an array of token ids and texts.
Tokens read_tokens(const Field& field, const serving::ServedModel& model, engine::Vocabulary::Specials specials);
// Splits a field into prompts. It holds several if it is an array with no token id at its top level.
std::vector<Field> read_list(const Field& field, int most);

std::vector<cache::Prompt> read_prompts(const Call& call, int choices);
cache::Prompt read_infill(const Call& call, int max_tokens);

}  // namespace reprise::api
