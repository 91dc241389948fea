// What a browser gets beside the API: the page of web/, which is part of the program, or the files of --path.
#pragma once

#include <httplib.h>

#include <string_view>

#include "api/settings.h"

namespace reprise::api {

// Throws InvalidInput if --path is not a folder.
void serve_page(const Settings& settings, httplib::Server& server);

// Whether a browser asks for this path before the page can give it a key to send.
bool opens_page(const Settings& settings, std::string_view path);

}  // namespace reprise::api
