#include "hub/ollama_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/os.h"
#include "base/text.h"
#include "hub/folders.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kOllamaVariable = "OLLAMA_MODELS";

// Ollama drops the quotes too, which Windows keeps in a variable's value.
fs::path unquoted_path(std::string_view text) {
    text = trim(text);
    text.remove_prefix(std::min(text.find_first_not_of("\"'"), text.size()));
    return text.substr(0, text.find_last_not_of("\"'") + 1);
}

// Reads Environment="OLLAMA_MODELS=FOLDER" in a systemd unit. The quotes may also be missing, or around the folder.
fs::path folder_in_unit(const fs::path& unit) {
    fs::path folder;
    for (const std::string& line : split(read_text_file(unit), '\n')) {
        const std::size_t name = line.find(fmt::format("{}=", kOllamaVariable));
        if (name == std::string::npos || !trim(line).starts_with("Environment")) continue;
        std::string_view value = trim(std::string_view(line).substr(name + kOllamaVariable.size() + 1));
        char closing = line[name - 1] == '"' ? '"' : ' ';
        if (value.starts_with('"')) closing = take(value, 1).front();
        folder = value.substr(0, value.find(closing));
    }
    return folder;
}

// The desktop app keeps its "Model location" in a database. Its server also logs it at each start, in a line like
// msg="server config" env="map[... OLLAMA_MODELS:C:\\My models OLLAMA_NOHISTORY:false ...]".
fs::path folder_in_log(const fs::path& log) {
    constexpr int kFirstLines = 100;
    std::ifstream file(log);
    std::string line;
    for (int count = 0; count < kFirstLines && std::getline(file, line); ++count) {
        const std::size_t name = line.find(fmt::format(" {}:", kOllamaVariable));
        if (name == std::string::npos) continue;
        const std::size_t start = name + kOllamaVariable.size() + 2;
        const std::string value = line.substr(start, line.find(" OLLAMA_", start) - start);
        const auto path = nlohmann::json::parse('"' + value + '"', nullptr, false);
        return path.is_string() ? path.get<std::string>() : "";
    }
    return {};
}

// The user's own Ollama, the desktop app and Linux's service may each have a folder.
std::vector<fs::path> ollama_folders() {
    if (fs::path chosen = unquoted_path(os::environment("OLLAMA_MODELS")); !chosen.empty()) return {std::move(chosen)};
    std::vector<fs::path> folders;
    if (const fs::path local = os::environment("LOCALAPPDATA"); !local.empty())
        folders.push_back(folder_in_log(local / "Ollama" / "server.log"));
    if (const fs::path home = home_folder(); !home.empty()) {
        folders.push_back(folder_in_log(home / ".ollama" / "logs" / "server.log"));
        folders.push_back(home / ".ollama" / "models");
    }
    folders.push_back(folder_in_unit("/etc/systemd/system/ollama.service.d/override.conf"));
    folders.push_back(folder_in_unit("/etc/systemd/system/ollama.service"));
    folders.emplace_back("/usr/share/ollama/.ollama/models");
    return distinct_folders(folders);
}

// The default host and namespace are left out.
std::string ollama_name(const fs::path& manifest, const fs::path& manifests) {
    std::string name = manifest.parent_path().lexically_relative(manifests).generic_string();
    for (const std::string_view usual : {"registry.ollama.ai/", "library/"}) {
        if (!name.starts_with(usual)) break;
        name.erase(0, usual.size());
    }
    return fmt::format("{}:{}", name, manifest.filename().string());
}

// Throws nlohmann::json::exception. A model in the cloud has null for its layers.
LocalModel read_manifest(const fs::path& manifest, const fs::path& blobs) {
    LocalModel model{.source = kOllamaSource};
    const auto contents = nlohmann::json::parse(read_text_file(manifest));
    for (const nlohmann::json& layer : contents.at("layers")) {
        auto blob = layer.at("digest").get<std::string>();
        std::ranges::replace_if(blob, [](char c) { return !is_letter_or_digit(c); }, '-');
        const auto type = layer.at("mediaType").get<std::string>();
        if (type == "application/vnd.ollama.image.model") model.weights = blobs / blob;
        if (type == "application/vnd.ollama.image.projector") model.projector = blobs / blob;
        if (type == "application/vnd.ollama.image.adapter") model.adapters.push_back(blobs / blob);
    }
    return model;
}

void add_ollama_folder(const fs::path& folder, LocalModels& found) {
    constexpr int kDepth = 4;
    std::vector<fs::path> level = {folder / "manifests"};
    for (int depth = 0; depth < kDepth; ++depth) {
        for (const fs::path& parent : std::exchange(level, {}))
            std::ranges::move(found.entries_of(parent), std::back_inserter(level));
    }
    for (const fs::path& manifest : level) {
        try {
            LocalModel model = read_manifest(manifest, folder / "blobs");
            if (!model.weights.empty()) found.add(std::move(model), {ollama_name(manifest, folder / "manifests")});
        } catch (const nlohmann::json::exception&) {
            found.add_problem(manifest, "it cannot be read as a manifest");
        }
    }
}

}  // namespace

void add_ollama_models(LocalModels& found) {
    for (const fs::path& folder : ollama_folders()) add_ollama_folder(folder, found);
}

}  // namespace reprise::hub
