// `reprise cache`: inspects and cleans a cache folder. It loads no model, and servers may be using the folder.
#pragma once

#include <ostream>

namespace reprise::cli {

// Reads what follows `reprise`, so argv[0] is "cache". Reports to `out`, and returns whether all is well. Throws
// InvalidInput, also if there is no folder to look in. Exits after --help.
bool run_cache(int argc, const char* const* argv, std::ostream& out);

}  // namespace reprise::cli
