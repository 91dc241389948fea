// Loads an image's bytes. These throw InvalidInput without naming the field, which the caller adds.
#pragma once

#include <string>

#include "serving/settings.h"

namespace reprise::api {

std::string image_in_base64(std::string_view text);
// A data URL, plain base64, or what the settings allow.
std::string image_at(std::string_view url, const serving::ImageSources& sources);

}  // namespace reprise::api
