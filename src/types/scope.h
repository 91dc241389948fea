#pragma once

#include "base/digest.h"
#include "types/token.h"

namespace reprise {

// A prompt's cache namespace: KV from one scope is never reused, or observable, in another. It is empty for local
// clients with neither an API key nor a salt. api/http/owner.h decides it.
using Scope = Digest;

// A view of tokens from the start of a prompt.
struct Path {
    const Scope& scope;
    TokenSpan tokens;

    Path first(int length) const { return {scope, tokens.first(length)}; }
    // A prompt's last token is always computed, for its logits.
    Path reusable() const { return first(count(tokens) - 1); }
    int shared_with(const Path& other) const { return scope == other.scope ? common_prefix(tokens, other.tokens) : 0; }
};

}  // namespace reprise
