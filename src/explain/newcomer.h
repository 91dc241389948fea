// Tells what a request is that goes on with no known conversation: a new session, a sub-agent, or something else.
#pragma once

#include <span>

#include "explain/diagnosis.h"

namespace reprise::explain {

// `earlier` has the scope's requests, the latest first. `text` is all that the request's user messages say.
Cause identify_newcomer(const Profile& now, std::string_view text, std::span<const Trace* const> earlier);

// Returns the latest request whose question this one asks about, as for a title, or null.
const Trace* subject_of_side_request(const Profile& now, std::string_view text, std::span<const Trace* const> earlier);

// Returns the last request of the same session if that asked for a summary, or else null.
const Trace* preceding_compaction(const Profile& now, std::span<const Trace* const> earlier);

}  // namespace reprise::explain
