#pragma once

#include <optional>
#include <string>

#include "hub/settings.h"

namespace reprise::hub {

// Reads the address of a repository's page, folder or file on the hub, or of a GGUF file anywhere. The result has a
// repository and perhaps a file, or else a URL. Nothing if the text is no address. Throws InvalidInput if it is one
// that names no model.
std::optional<Settings> read_link(const std::string& text);

}  // namespace reprise::hub
