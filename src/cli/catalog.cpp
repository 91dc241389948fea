#include "cli/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/model_folder.h"
#include "cli/preset.h"
#include "cli/values.h"
#include "hub/hub.h"

namespace reprise::cli {
namespace {

using Notices = std::vector<std::string>;

struct Entry {
    std::string name;
    Uses uses;
    std::filesystem::path projector;  // One that lies beside the weights.
};

// Drops the options that models cannot share: no two can have the same name or projector.
void drop_personal(Uses& uses, Notices& notices) {
    for (const char* flag : {"--alias", "--mmproj", "--mmproj-url"}) {
        const Use* use = last_use(uses, flag);
        if (use == nullptr) continue;
        notices.push_back(use->origin + " has no effect with several models: give it in a preset's section");
        std::erase_if(uses, [option = use->option](const Use& other) { return other.option == option; });
    }
}

// A section with the name of a model in the folder adds to that model.
std::vector<Entry> entries_of(const std::vector<FoundModel>& found, const Preset& preset) {
    std::vector<Entry> entries;
    if (const auto model = look_up(options(), "--model")) {
        for (const auto& [name, weights, projector] : found) {
            entries.push_back({name, {model->use(weights.string(), "--models-dir")}, projector});
        }
    }
    for (const auto& [name, uses] : preset.models) {
        if (const auto same = std::ranges::find(entries, name, &Entry::name); same != entries.end()) {
            same->uses = overlaid(same->uses, uses);
        } else {
            entries.push_back({.name = name, .uses = uses});
        }
    }
    return entries;
}

// As in llama-server, a section may have a downloaded model's name and no key for its file.
void take_downloaded(serving::Settings& settings, Text name) {
    if (names_a_model(settings) || std::ranges::count(hub::cached_models(), name) == 0) return;
    settings.download.repository = name;
    settings.download.offline = true;
}

// A reranker, say, should not keep the other models from being served.
bool is_left_out(const Entry& entry, Notices& notices) {
    const auto use = std::ranges::find_if(entry.uses, [](const Use& it) {
        return it.option->standing == Standing::refused && (!it.option->value.empty() || it.value == "on");
    });
    if (use == entry.uses.end()) return false;
    notices.push_back(
        fmt::format("{} is not supported, so that model is left out: {}", use->origin, use->option->help));
    return true;
}

serving::Settings settings_of(const Entry& entry, const Config& server, Notices& notices) {
    Config config = with_model(server, entry.uses);
    std::ranges::move(config.log.notices, std::back_inserter(notices));
    serving::Settings settings = std::move(config.model);
    take_downloaded(settings, entry.name);
    if (!names_a_model(settings)) {
        throw InvalidInput(fmt::format("{}: [{}] has no model: give it the key model or hf-repo{}",
                                       server.sources.preset.string(), entry.name,
                                       entry.name == "default" ? ", or put keys for all models under [*]" : ""));
    }
    std::erase(settings.aliases, entry.name);
    settings.aliases.insert(settings.aliases.begin(), entry.name);
    if (settings.projector.path.empty() && settings.download.finds_projector) settings.projector.path = entry.projector;
    return settings;
}

void check(const std::vector<serving::Settings>& catalog, const Config& server) {
    if (catalog.empty()) {
        const CatalogSources& sources = server.sources;
        throw InvalidInput(
            fmt::format("{} has no model", (sources.folder.empty() ? sources.preset : sources.folder).string()));
    }
    std::map<std::string, const serving::Settings*> owners;
    for (const serving::Settings& model : catalog) {
        for (const std::string& alias : model.aliases) {
            const serving::Settings* owner = owners.emplace(alias, &model).first->second;
            if (owner == &model) continue;
            throw InvalidInput(fmt::format("the models [{}] and [{}] both have the name '{}'", owner->aliases.front(),
                                           model.aliases.front(), alias));
        }
    }
    const auto at_start = std::ranges::count_if(catalog, &serving::Settings::loads_at_start);
    if (server.max_models > 0 && at_start > server.max_models) {
        throw InvalidInput(fmt::format("{}: {} models have load-on-startup, but --models-max is {}",
                                       server.sources.preset.string(), at_start, server.max_models));
    }
}

}  // namespace

Config with_model(Config server, const Uses& uses) {
    apply_uses(uses, server);
    settle_typed_texts(server);
    return server;
}

bool names_a_model(const serving::Settings& settings) {
    return !settings.model.path.empty() || settings.download.names_a_model();
}

std::vector<serving::Settings> read_catalog(const Config& server, Uses variables, Uses flags, Notices& notices) {
    const auto& [preset_file, folder] = server.sources;
    const Preset preset = preset_file.empty() ? Preset() : read_preset(preset_file, notices);
    const auto found = folder.empty() ? std::vector<FoundModel>() : find_models(folder, notices);
    drop_personal(variables, notices);
    drop_personal(flags, notices);

    std::vector<serving::Settings> catalog;
    std::vector<Entry> entries = entries_of(found, preset);
    if (preset_file.empty() && folder.empty()) {
        for (std::string& name : hub::cached_models()) entries.push_back({.name = std::move(name)});
    }
    for (Entry& entry : entries) {
        if (entries.size() > 1 && is_left_out(entry, notices)) continue;
        entry.uses = overlaid(overlaid(overlaid(variables, preset.shared), entry.uses), flags);
        catalog.push_back(settings_of(entry, server, notices));
    }
    check(catalog, server);
    return catalog;
}

}  // namespace reprise::cli
