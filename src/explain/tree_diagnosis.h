// Explains a prompt that History does not know: a raw one, or one from before a restart. Only tokens are left of that.
#pragma once

#include "cache/prompt.h"
#include "explain/diagnosis.h"

namespace reprise::explain {

// The radix tree matched the prompt's first `known` tokens, and held `rest` after them. `system_text` is the request's.
Divergence diagnose_from_tree(const cache::Prompt& prompt, int known, Tokens rest, const Profile& profile,
                              std::string_view system_text, const Rendering& rendering);

}  // namespace reprise::explain
