#include "cli/cache_listing.h"

#include <fmt/chrono.h>
#include <fmt/ostream.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <set>

#include "base/errors.h"
#include "base/text.h"
#include "base/units.h"
#include "chat/json.h"
#include "cli/suggestion.h"
#include "cli/table.h"
#include "engine/identity.h"
#include "hub/local_models.h"
#include "store/frame.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kShownIdSize = 8;

// As an identity has it. The file need not exist any more.
fs::path real_path(const fs::path& path) {
    std::error_code ignored;
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

double newest_use(const std::vector<store::File>& files) {
    return files.empty() ? 0 : std::ranges::max(files, {}, &store::File::last_used).last_used;
}

// An identity has the file's real path, which in the hub's and Ollama's folders ends in a hash.
std::string familiar_name(const StoredModel& model, const hub::LocalModels& local) {
    if (model.weights.empty()) return "unknown";
    for (const hub::LocalModel& known : local.all()) {
        if (real_path(known.weights) == model.weights) return known.name;
    }
    if (model.weights.parent_path().filename() != "blobs") return model.weights.filename().string();
    const std::string first_line = model.about.substr(0, model.about.find('\n'));
    return std::string(trim(first_line.substr(first_line.find(':') + 1)));
}

std::vector<StoredModel> stored_models(const store::Layout& layout, const hub::LocalModels& local) {
    std::vector<StoredModel> models;
    std::map<std::string, std::set<fs::path>> bearers;
    for (const fs::path& folder : layout.model_folders()) {
        StoredModel model{
            .folder = folder, .about = about_folder(layout, folder).value_or(""), .files = store::files_in(folder)};
        if (const auto files = engine::Weights::named_in(model.about).files; !files.empty()) model.weights = files[0];
        model.name = familiar_name(model, local);
        bearers[model.name].insert(model.weights);
        models.push_back(std::move(model));
    }
    for (StoredModel& model : models) {
        if (bearers[model.name].size() > 1 && !model.weights.empty()) model.name = model.weights.string();
    }
    std::ranges::sort(models, std::greater(), [](const StoredModel& model) { return newest_use(model.files); });
    return models;
}

std::size_t tokens_in(const store::File& file) {
    try {
        return store::read_header(file.path).tokens.size();
    } catch (const std::runtime_error&) {
        return 0;  // `verify` says why.
    }
}

std::size_t stored_tokens(const StoredModel& model) {
    std::size_t tokens = 0;
    for (const store::File& file : model.files) tokens += tokens_in(file);
    return tokens;
}

bool is_stale(const StoredModel& model) {
    return !model.about.empty() && !engine::Weights::named_in(model.about).unchanged();
}

std::string time_since_use(const std::vector<store::File>& files) {
    if (files.empty()) return "never";
    constexpr std::array<std::pair<std::string_view, int>, 3> kSpans = {
        {{"day", 24 * 3600}, {"hour", 3600}, {"minute", 60}}};
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    for (const auto& [unit, seconds] : kSpans) {
        const auto count = static_cast<std::int64_t>((now.count() - newest_use(files)) / seconds);
        if (count > 0) return fmt::format("{} {}{} ago", count, unit, count == 1 ? "" : "s");
    }
    return "just now";
}

Json totals_of(const std::vector<store::File>& files) {
    const auto time = static_cast<std::time_t>(newest_use(files));
    return {{"files", files.size()},
            {"bytes", store::total_bytes(files)},
            {"last_used", files.empty() ? Json() : Json(fmt::format("{:%FT%TZ}", fmt::gmtime(time)))}};
}

}  // namespace

std::optional<std::string> about_folder(const store::Layout& layout, const fs::path& folder) {
    const std::string text = read_text_file(folder / store::kAbout);
    return layout.model_folder(text) == folder ? std::optional(text) : std::nullopt;
}

std::vector<StoredModel> stored_models_called(const store::Layout& layout, const std::string& word) {
    const hub::LocalModels local = hub::LocalModels::survey();
    const std::vector<StoredModel> all = stored_models(layout, local);
    std::vector<StoredModel> chosen;
    // As in `reprise MODEL`, a file comes first. The list may have its name for a file in another folder.
    if (std::error_code ignored; fs::is_regular_file(word, ignored)) {
        std::ranges::copy_if(all, std::back_inserter(chosen),
                             [file = real_path(word)](const StoredModel& model) { return model.weights == file; });
        if (!chosen.empty()) return chosen;
        throw InvalidInput(
            fmt::format("nothing is stored for {}: for another file, give its ID in `reprise cache list`",
                        real_path(word).string()));
    }
    std::ranges::copy_if(all, std::back_inserter(chosen), [&](const StoredModel& model) {
        return model.name == word ||
               (word.size() >= kShownIdSize && model.folder.filename().string().starts_with(word));
    });
    if (chosen.empty() && !word.empty()) {
        const hub::LocalModel* known = local.find(word);
        const fs::path file = real_path(known != nullptr ? known->weights : fs::path(word));
        std::ranges::copy_if(all, std::back_inserter(chosen),
                             [&](const StoredModel& model) { return !file.empty() && model.weights == file; });
    }
    if (!chosen.empty()) return chosen;
    std::vector<std::string> names;
    std::ranges::transform(all, std::back_inserter(names), &StoredModel::name);
    throw InvalidInput(
        fmt::format("nothing is stored for '{}'{}", word, suggesting(closest(word, names), "see reprise cache list")));
}

void print_cache(const store::Layout& layout, std::ostream& out) {
    std::vector<TableRow> rows;
    for (const StoredModel& model : stored_models(layout, hub::LocalModels::survey())) {
        rows.push_back({as_typed(model.name), describe_size(store::total_bytes(model.files)),
                        fmt::to_string(fmt::group_digits(stored_tokens(model))), time_since_use(model.files),
                        model.folder.filename().string().substr(0, kShownIdSize),
                        is_stale(model) ? "stale: its file has changed or gone" : ""});
    }
    for (const std::string_view values : store::kValueStores) {
        const std::vector<store::File> files = store::files_in(layout.values_folder(values));
        if (files.empty()) continue;
        rows.push_back({values == store::kRecallStore ? "(recalled replies)" : "(stored responses)",
                        describe_size(store::total_bytes(files)), "", time_since_use(files)});
    }
    if (!rows.empty()) {
        print_table(out, {{"MODEL"}, {"SIZE", true}, {"TOKENS", true}, {"LAST USED"}, {"ID"}, {""}}, rows);
        out << '\n';
    }
    const std::vector<store::File> files = layout.all_files();
    fmt::print(out, "{}: {} files, {}\n", layout.root().string(), files.size(),
               describe_size(store::total_bytes(files)));
    if (!rows.empty()) out << "To remove one model's state: reprise cache clear MODEL\n";
}

void print_cache_as_json(const store::Layout& layout, std::ostream& out) {
    Json listing = totals_of(layout.all_files());
    listing["folder"] = layout.root().string();
    listing["models"] = Json::array();
    for (const StoredModel& model : stored_models(layout, hub::LocalModels::survey())) {
        Json entry = {{"name", model.name},
                      {"id", model.folder.filename().string()},
                      {"tokens", stored_tokens(model)},
                      {"stale", is_stale(model)},
                      {"about", model.about}};
        entry.update(totals_of(model.files));
        listing["models"].push_back(std::move(entry));
    }
    for (const std::string_view values : store::kValueStores)
        listing[std::string(values)] = totals_of(store::files_in(layout.values_folder(values)));
    fmt::print(out, "{}\n", to_text(listing));
}

}  // namespace reprise::cli
