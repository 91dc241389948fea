// `reprise models`: lists the models on this machine, under names that `reprise NAME` serves.
#pragma once

#include <ostream>

namespace reprise::cli {

// Reads what follows `reprise`, so argv[0] is "models". Throws InvalidInput. Exits after --help.
void run_models(int argc, const char* const* argv, std::ostream& out);

}  // namespace reprise::cli
