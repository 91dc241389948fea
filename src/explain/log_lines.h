#pragma once

#include <string>

#include "chat/edits.h"
#include "explain/explanation.h"
#include "scheduler/request.h"

namespace reprise::explain {

// The request's log line. It holds no text of the user's.
std::string describe(const scheduler::Report& report);
// The explanation's log line, which follows the request's. Text is quoted and escaped.
std::string describe(std::uint64_t id, const Explanation& explanation, bool with_text);
std::string describe(std::uint64_t id, const chat::Deferral& deferral);

}  // namespace reprise::explain
