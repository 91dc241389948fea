#pragma once

#include <string>

#include "chat/edits.h"
#include "explain/explanation.h"
#include "explain/loops.h"
#include "scheduler/request.h"

namespace reprise::explain {

// The lines of a request's start, of its loop and of its end. They hold no text of the user's.
std::string describe_start(std::uint64_t id, const scheduler::Progress& first, const std::string& model);
std::string describe(std::uint64_t id, const Loop& loop, const LoopSettings& settings);
std::string describe(const scheduler::Report& report);
// The explanation's log line, which follows the request's. Text is quoted and escaped.
std::string describe(std::uint64_t id, const Explanation& explanation, bool with_text);
std::string describe(std::uint64_t id, const chat::Deferral& deferral);

}  // namespace reprise::explain
