#include "hub/local_models.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/gguf_name.h"
#include "base/text.h"
#include "hub/folders.h"
#include "hub/ollama_store.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

// A model is called USER/MODEL:QUANT or, if another has that name, USER/MODEL/FILE.
void add_from_repository(const std::string& repository, const Snapshot& snapshot, const std::string& file,
                         LocalModel model, LocalModels& found) {
    model.weights = snapshot.folder / file;
    if (const std::string projector = choose_projector(snapshot.files, file); !projector.empty())
        model.projector = snapshot.folder / projector;
    found.add(std::move(model), {name_with_quant(repository, file), fmt::format("{}/{}", repository, file)});
}

// macOS writes a hidden twin of each file to disks that are not its own.
Snapshot without_hidden_files(Snapshot snapshot) {
    std::erase_if(snapshot.files, [](const std::string& file) { return contains("/" + file, "/."); });
    return snapshot;
}

void add_hub_repository(const std::string& repository, const fs::path& cache, bool is_for_downloads,
                        LocalModels& found) {
    std::set<std::string> seen;  // Each commit has the files again.
    for (const Snapshot& whole : RepositoryFolder(cache, repository).snapshots()) {
        const Snapshot snapshot = without_hidden_files(whole);
        for (const std::string& file : models_among(snapshot.files)) {
            if (seen.contains(file)) continue;
            const std::size_t before = found.all().size();
            LocalModel model{.source = "Hugging Face"};
            if (is_for_downloads) {
                model.repository = name_with_quant(repository, file);
                model.hub_file = file;
            }
            add_from_repository(repository, snapshot, file, model, found);
            if (found.all().size() > before) seen.insert(file);
        }
    }
}

void add_hub_caches(LocalModels& found) {
    const std::vector<fs::path> caches = hub_folders();
    for (const fs::path& cache : caches) {
        for (const fs::path& folder : found.entries_of(cache)) {
            const std::string repository = repository_in(folder);
            try {
                if (!repository.empty()) add_hub_repository(repository, cache, cache == caches.front(), found);
            } catch (const fs::filesystem_error& error) {
                found.add_problem(folder, error.code().message());
            }
        }
    }
}

void add_url_downloads(LocalModels& found) {
    for (const fs::path& folder : url_folders()) {
        for (const fs::path& file : found.entries_of(folder)) {
            const Names names = models_among({file.filename().string()});
            if (!names.empty()) found.add({.source = "llama.cpp", .weights = file}, names);
        }
    }
}

// This follows findLMStudioHome in lmstudio-js and `lms import`, which are the same on all systems.
fs::path lm_studio_folder() {
    const fs::path home = home_folder();
    if (home.empty()) return {};
    fs::path own = trim(read_text_file(home / ".lmstudio-home-pointer"));
    if (own.empty()) {
        const fs::path older = home / ".cache" / "lm-studio";
        std::error_code ignored;
        own = fs::exists(older, ignored) ? older : home / ".lmstudio";
    }
    const auto settings = nlohmann::json::parse(read_text_file(own / "settings.json"), nullptr, false);
    const auto chosen = settings.find("downloadsFolder");
    return chosen != settings.end() && chosen->is_string() ? fs::path(chosen->get<std::string>()) : own / "models";
}

void add_lm_studio_repository(const fs::path& folder, LocalModels& found) {
    const std::string repository = (folder.parent_path().filename() / folder.filename()).generic_string();
    try {
        if (!fs::is_directory(folder)) return;
        const Snapshot snapshot = without_hidden_files(read_snapshot(folder));
        for (const std::string& file : models_among(snapshot.files))
            add_from_repository(repository, snapshot, file, {.source = "LM Studio"}, found);
    } catch (const fs::filesystem_error& error) {
        found.add_problem(folder, error.code().message());
    }
}

}  // namespace

LocalModels LocalModels::survey() {
    LocalModels found;
    add_hub_caches(found);
    add_url_downloads(found);
    for (const fs::path& publisher : found.entries_of(lm_studio_folder())) {
        for (const fs::path& folder : found.entries_of(publisher)) add_lm_studio_repository(folder, found);
    }
    add_ollama_models(found);
    return found;
}

std::vector<std::string> LocalModels::names() const {
    std::vector<std::string> all;
    std::ranges::transform(models_, std::back_inserter(all), &LocalModel::name);
    return all;
}

const LocalModel* LocalModels::named(const std::string& name) const {
    const auto found =
        std::ranges::find(models_, lower_case(name), [](const LocalModel& model) { return lower_case(model.name); });
    return found == models_.end() ? nullptr : &*found;
}

const LocalModel* LocalModels::find(const std::string& name) const {
    const LocalModel* model = named(name);
    return model != nullptr ? model : named(name + ":latest");
}

void LocalModels::add(LocalModel model, const std::vector<std::string>& names) {
    model.weights.make_preferred();
    model.projector.make_preferred();
    std::vector<fs::path> files = model.adapters;
    for (const fs::path& first : {model.weights, model.projector}) {
        if (!first.empty()) std::ranges::move(parts_of(first.string()), std::back_inserter(files));
    }
    for (const fs::path& file : files) {
        std::error_code error;
        model.bytes += fs::file_size(file, error);
        if (!error) continue;
        add_problem(names.front(), fmt::format("{}: {}", file.string(), error.message()));
        return;
    }
    const auto free = std::ranges::find_if(names, [&](const std::string& name) { return named(name) == nullptr; });
    model.name = free != names.end() ? *free : model.weights.string();
    models_.push_back(std::move(model));
}

void LocalModels::add_problem(const fs::path& path, std::string_view cause) {
    problems_.push_back(fmt::format("{} is left out: {}", path.string(), cause));
}

std::vector<fs::path> LocalModels::entries_of(const fs::path& folder) {
    std::vector<fs::path> entries;
    if (folder.empty()) return entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
        if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
    }
    if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
        add_problem(folder, error.message());
    std::ranges::sort(entries);
    return entries;
}

}  // namespace reprise::hub
