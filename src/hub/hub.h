// Brings models from Hugging Face's hub or a URL into the folders that llama-server uses, unless they are there.
// Any thread may call these functions. They throw Failure, Stopped or std::system_error.
#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "hub/errors.h"
#include "hub/settings.h"

namespace reprise::hub {

struct ModelRequest {
    std::string repository;  // USER/MODEL[:QUANT]
    std::string file;        // Empty: the quant chooses.
    bool wants_projector = false;
    std::vector<std::string> head_marks;  // A draft head is wanted whose name has one of these. The first is best.
    bool head_replaces_model = false;     // If there is such a head, it is fetched as the model.
};

struct Fetched {
    std::filesystem::path model;      // Its first part.
    std::filesystem::path projector;  // Empty if there is none, or none was wanted.
    std::filesystem::path head;       // The same goes for the draft head.
};

Fetched fetch_from_hub(const ModelRequest& wanted, const Settings& settings, const std::stop_token& stop);

// Saves to `destination`, or in the cache if that is empty. Returns the file, or the first part of a split one.
std::filesystem::path fetch_url(const std::string& url, const std::filesystem::path& destination,
                                const Settings& settings, const std::stop_token& stop);

// As USER/MODEL:QUANT, sorted.
std::vector<std::string> cached_models();

}  // namespace reprise::hub
