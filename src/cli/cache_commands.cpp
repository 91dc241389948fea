#include "cli/cache_commands.h"

#include <fmt/ostream.h>

#include <array>

#include "base/os.h"
#include "base/units.h"
#include "cli/arguments.h"
#include "cli/cache_listing.h"
#include "cli/suggestion.h"
#include "cli/table.h"
#include "cli/values.h"
#include "engine/identity.h"
#include "store/frame.h"
#include "store/quota.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;
using store::File;
using store::Layout;

struct CacheRequest {
    serving::CacheSettings settings;
    std::optional<std::string> model;
    bool wants_json = false;
};

std::optional<std::string> complaint_about(const fs::path& folder) {
    std::error_code error;
    const fs::directory_iterator probe(folder, error);
    if (!error || error == std::errc::no_such_file_or_directory) return std::nullopt;
    return fmt::format("cannot read {}: {}", folder.string(), error.message());
}

Layout layout_of(const serving::CacheSettings& settings) {
    Layout layout(settings.folder);
    if (layout.root().empty()) throw InvalidInput("there is no cache folder: set HOME, or give --cache-dir");
    if (const auto complaint = complaint_about(layout.root())) throw InvalidInput(*complaint);
    return layout;
}

// Names the folders that cannot be read, and returns whether there are none.
bool can_read_all(const Layout& layout, std::ostream& out) {
    bool well = true;
    for (const fs::path& folder : layout.all_folders()) {
        const auto complaint = complaint_about(folder);
        if (complaint) fmt::print(out, "{}\n", *complaint);
        well = well && !complaint;
    }
    return well;
}

std::string amount(const std::vector<File>& files) {
    return fmt::format("{} files, {}", files.size(), describe_size(store::total_bytes(files)));
}

std::vector<fs::path> find_damaged(const Layout& layout, std::ostream& out) {
    std::vector<fs::path> damaged;
    const auto report = [&](const fs::path& path, std::string_view how) {
        fmt::print(out, "damaged: {}: {}\n", path.string(), how);
        damaged.push_back(path);
    };
    for (const fs::path& folder : layout.model_folders()) {
        if (os::status_of(folder / store::kAbout) && !about_folder(layout, folder))
            report(folder / store::kAbout, "it does not match its folder");
    }
    for (const File& file : layout.all_files()) {
        try {
            store::verify(file.path);
        } catch (const store::Damaged& damage) {
            report(file.path, damage.what());
        } catch (const std::runtime_error& error) {
            fmt::print(out, "skipped: {}: {}\n", file.path.string(), error.what());
        }
    }
    return damaged;
}

// Returns whether all of them have gone.
bool remove_all(const std::vector<fs::path>& paths, std::ostream& out) {
    bool gone = true;
    for (const fs::path& path : paths) {
        std::error_code error;
        if (fs::remove(path, error) || !error) continue;
        fmt::print(out, "cannot remove {}: {}\n", path.string(), error.message());
        gone = false;
    }
    return gone;
}

void do_idle_work(const Layout& layout, const std::vector<File>& before, std::ostream& out) {
    for (const fs::path& folder : layout.all_folders()) {
        store::remove_abandoned(folder);
        store::remove_if_unused(folder);
    }
    fmt::print(out, "{}: had {}; has {}\n", layout.root().string(), amount(before), amount(layout.all_files()));
}

bool list(const CacheRequest& request, std::ostream& out) {
    const Layout layout = layout_of(request.settings);
    if (request.wants_json) {
        print_cache_as_json(layout, out);
    } else {
        print_cache(layout, out);
    }
    return true;
}

bool verify(const CacheRequest& request, std::ostream& out) {
    const Layout layout = layout_of(request.settings);
    const std::size_t damaged = find_damaged(layout, out).size();
    fmt::print(out, "{}: {}, {} damaged\n", layout.root().string(), amount(layout.all_files()), damaged);
    return can_read_all(layout, out) && damaged == 0;
}

bool prune(const CacheRequest& request, std::ostream& out) {
    const serving::CacheSettings& settings = request.settings;
    const Layout layout = layout_of(settings);
    const std::vector<File> before = layout.all_files();
    bool well = can_read_all(layout, out);
    for (const fs::path& folder : layout.model_folders()) {
        const std::optional<std::string> identity = about_folder(layout, folder);
        if (!identity || engine::Weights::named_in(*identity).unchanged()) continue;
        fmt::print(out, "stale: {}: its model's file has changed or gone\n", folder.string());
        well = remove_all(store::paths_in(folder), out) && well;
    }
    well = remove_all(find_damaged(layout, out), out) && well;

    const store::Shares shares(settings.disk ? *settings.disk : layout.default_budget());
    store::Quota(shares.state, [&] { return layout.state_files(); }).trim();
    for (const std::string_view values : store::kValueStores)
        store::Quota(shares.each_value_store, [&] { return store::files_in(layout.values_folder(values)); }).trim();
    do_idle_work(layout, before, out);
    return well;
}

bool clear_model(const Layout& layout, Text name, std::ostream& out) {
    bool well = true;
    for (const StoredModel& model : stored_models_called(layout, name)) {
        if (const auto complaint = complaint_about(model.folder)) throw InvalidInput(*complaint);
        const bool is_gone =
            remove_all(store::paths_in(model.folder), out) && remove_all({model.folder / store::kAbout}, out);
        store::remove_abandoned(model.folder);
        store::remove_if_unused(model.folder);
        if (is_gone) fmt::print(out, "cleared {}: {}\n", as_typed(model.name), amount(model.files));
        well = well && is_gone;
    }
    out << "Recalled replies and stored responses stay, since all models share their folders. "
           "`reprise cache clear` removes them too.\n";
    return well;
}

// With --log-text they quote conversations. A server may still append to one, so they are emptied and not removed.
bool empty_launch_logs(const Layout& layout, std::ostream& out) {
    bool well = true;
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(layout.root() / "launch", absent)) {
        const fs::path& log = entry.path();
        if (!log.filename().string().starts_with("server-") || log.extension() != ".log") continue;
        std::error_code error;
        if (fs::is_regular_file(entry.symlink_status(error))) fs::resize_file(log, 0, error);
        if (error) fmt::print(out, "cannot empty {}: {}\n", log.string(), error.message());
        well = well && !error;
    }
    return well;
}

bool clear(const CacheRequest& request, std::ostream& out) {
    const Layout layout = layout_of(request.settings);
    if (request.model) return clear_model(layout, *request.model, out);
    const std::vector<File> before = layout.all_files();
    bool well = can_read_all(layout, out);
    for (const fs::path& folder : layout.all_folders()) well = remove_all(store::paths_in(folder), out) && well;
    for (const fs::path& folder : layout.model_folders()) well = remove_all({folder / store::kAbout}, out) && well;
    well = remove_all(layout.result_files(), out) && well;
    well = empty_launch_logs(layout, out) && well;
    do_idle_work(layout, before, out);
    return well;
}

struct CacheAction {
    std::string_view name;
    bool (*run)(const CacheRequest& request, std::ostream& out);
};

constexpr std::array<CacheAction, 4> kCacheActions = {
    {{"list", list}, {"verify", verify}, {"prune", prune}, {"clear", clear}}};

CacheAction cache_action(Text name) {
    std::vector<std::string> names;
    for (const CacheAction& action : kCacheActions) {
        if (action.name == name) return action;
        names.emplace_back(action.name);
    }
    throw InvalidInput(
        fmt::format("unknown action '{}'{}", name, suggesting(closest(name, names), "see reprise cache --help")));
}

constexpr const char* kCacheHelp = R"(Usage: reprise cache [ACTION] [--cache-dir FOLDER] [--cache-disk MIB]

Looks after the conversations that are stored on disk. It may run beside servers.

  list [--json]   show what is stored for each model (the default)
  verify          read everything, and name the damaged files
  prune           remove what is damaged, stale or beyond --cache-disk
  clear           remove all stored state, and empty the logs of launches
  clear MODEL     remove one model's state; give its name or ID in the list, or its file
)";

}  // namespace

bool run_cache(int argc, const char* const* argv, std::ostream& out) {
    std::vector<Option> own = {printing("-h --help", "", [] { return std::string(kCacheHelp); }), json_switch()};
    std::ranges::copy_if(options(), std::back_inserter(own), [](const Option& option) {
        return among(flags_in(option.names)[0], {"--cache-dir", "--cache-disk"});
    });
    const auto [flags, words] = read_arguments(own, argc, argv, "reprise cache --help");
    Config config;
    apply_uses(flags, config);

    const CacheAction action = cache_action(words.empty() ? "list" : words.front());
    const std::size_t most_words = action.name == "clear" ? 2 : 1;
    if (words.size() > most_words)
        throw InvalidInput(fmt::format("'{}' belongs to no flag (see reprise cache --help)", words[most_words]));
    CacheRequest request{.settings = config.model.cache, .wants_json = last_use(flags, "--json") != nullptr};
    if (request.wants_json && action.name != "list") throw InvalidInput("--json is only for `reprise cache list`");
    if (words.size() > 1) request.model = words[1];
    return action.run(request, out);
}

}  // namespace reprise::cli
