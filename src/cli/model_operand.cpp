#include "cli/model_operand.h"

#include <fmt/format.h>

#include "base/gguf_name.h"
#include "cli/suggestion.h"
#include "cli/table.h"
#include "cli/usage.h"
#include "cli/values.h"
#include "hub/link.h"
#include "hub/local_models.h"
#include "hub/names.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

// --hf-file keeps its say.
void take_download(const hub::Settings& source, hub::Settings& download) {
    download.repository = source.repository;
    download.url = source.url;
    if (download.file.empty()) download.file = source.file;
}

void take_local_model(const hub::LocalModel& local, Config& config) {
    serving::Settings& settings = config.model;
    if (settings.aliases.empty()) settings.aliases = {local.name};
    // As with -hf, the hub is asked for an update. Its repository may have other files with this quant.
    if (!local.hub_file.empty()) {
        take_download({.repository = local.repository, .file = local.hub_file}, settings.download);
        return;
    }
    settings.model.path = local.weights;
    if (settings.download.finds_projector && settings.projector.path.empty() && settings.download.projector_url.empty())
        settings.projector.path = local.projector;
    for (const fs::path& adapter : local.adapters) settings.model.adapters.loras.push_back({.path = adapter});
    if (local.source == hub::kOllamaSource) {
        config.log.notices.push_back(
            fmt::format("{} is served without the template, system prompt and parameters of its Modelfile; some of "
                        "Ollama's files load only in Ollama",
                        local.name));
    }
}

// A repository's name has one slash, as a relative path may.
bool looks_like_a_path(Text word) {
    if (contains(word, ":")) return false;
    const std::string ending = lower_case(fs::path(word).extension().string());
    const std::vector<std::string> usual = {std::string(kGgufEnding), ".safetensors", ".bin"};
    // The end of "Mistral-7B-v0.1-GGUF" is close to ".gguf" too.
    const bool is_plain = !contains(ending, "-") && !contains(ending, "_");
    std::error_code ignored;
    return (is_plain && !closest(ending, usual).empty()) || fs::is_directory(fs::path(word).parent_path(), ignored);
}

[[noreturn]] void refuse_model(Text word, std::error_code cause, hub::LocalModels& local) {
    if (std::ranges::count(command_names(), word) > 0)
        throw InvalidInput(fmt::format("{0} is a command, and must come first: reprise {0} ...", word));
    if (cause == std::errc::permission_denied)
        throw InvalidInput(fmt::format("cannot read {}: {}", word, cause.message()));
    std::vector<std::string> candidates = local.names();
    const fs::path folder = fs::path(word).parent_path();
    for (const fs::path& file : local.entries_of(folder.empty() ? "." : folder)) {
        const std::string path = (folder / file.filename()).string();
        if (file.extension() == kGgufEnding && path != word) candidates.push_back(path);
    }
    const std::string advice = hub::is_repository(word)
                                   ? fmt::format("for the repository on the hub, write -hf {}", word)
                                   : "`reprise models` lists those on this machine, and a repository is USER/MODEL";
    throw InvalidInput(
        fmt::format("there is no file or model '{}'{}", word, suggesting(as_typed(closest(word, candidates)), advice)));
}

}  // namespace

void take_model_operand(const std::string& word, Config& config) {
    std::error_code cause;
    const fs::file_status status = fs::status(word, cause);
    if (fs::exists(status) && !fs::is_directory(status)) {
        if (lower_case(word).ends_with(".ini"))
            throw InvalidInput(fmt::format("{} is a preset: give it with --models-preset", word));
        config.model.model.path = word;
        return;
    }
    hub::LocalModels local = hub::LocalModels::survey();
    if (const hub::LocalModel* model = local.find(word)) {
        take_local_model(*model, config);
    } else if (const std::optional<hub::Settings> link = hub::read_link(word)) {
        take_download(*link, config.model.download);
    } else if (fs::is_directory(status)) {
        throw InvalidInput(fmt::format("{} is a folder: name a file in it, or serve them all with --models-dir", word));
    } else if (hub::is_repository(word) && !looks_like_a_path(word)) {
        config.model.download.repository = word;
        if (!contains(word, ":") && !contains(lower_case(word), "gguf"))
            config.log.notices.push_back(fmt::format("there is no file {}, so it is looked for on the hub", word));
    } else {
        refuse_model(word, cause, local);
    }
}

}  // namespace reprise::cli
