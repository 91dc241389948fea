// `reprise doctor`: a report on this machine and one model, to paste into a question.
#pragma once

#include <ostream>

#include "cli/config.h"

namespace reprise::cli {

// Returns whether all is well. Without a model it reports only on the machine.
bool run_doctor(const Config& config, std::ostream& out);

}  // namespace reprise::cli
