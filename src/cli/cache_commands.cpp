#include "cli/cache_commands.h"

#include <fmt/chrono.h>
#include <fmt/ostream.h>

#include "base/errors.h"
#include "base/os.h"
#include "base/text.h"
#include "engine/identity.h"
#include "store/frame.h"
#include "store/quota.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;
using store::File;
using store::Layout;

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
    return fmt::format("{} files, {} bytes", files.size(), store::total_bytes(files));
}

std::string last_use(const std::vector<File>& files) {
    if (files.empty()) return "";
    const auto time = static_cast<std::time_t>(std::ranges::max(files, {}, &File::last_used).last_used);
    return fmt::format(", last used {:%F %T} UTC", fmt::gmtime(time));
}

// Nothing if it is missing or damaged: the folder's name is its digest.
std::optional<std::string> about(const Layout& layout, const fs::path& folder) {
    const std::string text = read_text_file(folder / store::kAbout);
    return layout.model_folder(text) == folder ? std::optional(text) : std::nullopt;
}

std::size_t tokens_in(const File& file) {
    try {
        return store::read_header(file.path).tokens.size();
    } catch (const std::runtime_error&) {
        return 0;  // `verify` says why.
    }
}

std::vector<fs::path> find_damaged(const Layout& layout, std::ostream& out) {
    std::vector<fs::path> damaged;
    const auto report = [&](const fs::path& path, std::string_view how) {
        fmt::print(out, "damaged: {}: {}\n", path.string(), how);
        damaged.push_back(path);
    };
    for (const fs::path& folder : layout.model_folders()) {
        if (os::status_of(folder / store::kAbout) && !about(layout, folder))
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

bool list(const serving::CacheSettings& settings, std::ostream& out) {
    const Layout layout = layout_of(settings);
    for (const fs::path& folder : layout.model_folders()) {
        const std::vector<File> files = store::files_in(folder);
        std::size_t tokens = 0;
        for (const File& file : files) tokens += tokens_in(file);
        fmt::print(out, "{}: {} tokens, {}{}\n", folder.filename().string(), tokens, amount(files), last_use(files));
        for (const std::string& line : split(about(layout, folder).value_or("model: unknown"), '\n'))
            fmt::print(out, "    {}\n", line);
    }
    for (const std::string_view values : store::kValueStores) {
        const std::vector<File> files = store::files_in(layout.values_folder(values));
        if (!files.empty()) fmt::print(out, "{}: {}{}\n", values, amount(files), last_use(files));
    }
    fmt::print(out, "{}: {}\n", layout.root().string(), amount(layout.all_files()));
    return true;
}

bool verify(const serving::CacheSettings& settings, std::ostream& out) {
    const Layout layout = layout_of(settings);
    const std::size_t damaged = find_damaged(layout, out).size();
    fmt::print(out, "{}: {}, {} damaged\n", layout.root().string(), amount(layout.all_files()), damaged);
    return can_read_all(layout, out) && damaged == 0;
}

bool prune(const serving::CacheSettings& settings, std::ostream& out) {
    const Layout layout = layout_of(settings);
    const std::vector<File> before = layout.all_files();
    bool well = can_read_all(layout, out);
    for (const fs::path& folder : layout.model_folders()) {
        const std::optional<std::string> identity = about(layout, folder);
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

bool clear(const serving::CacheSettings& settings, std::ostream& out) {
    const Layout layout = layout_of(settings);
    const std::vector<File> before = layout.all_files();
    bool well = can_read_all(layout, out);
    for (const fs::path& folder : layout.all_folders()) well = remove_all(store::paths_in(folder), out) && well;
    for (const fs::path& folder : layout.model_folders()) well = remove_all({folder / store::kAbout}, out) && well;
    well = remove_all(layout.result_files(), out) && well;
    do_idle_work(layout, before, out);
    return well;
}

}  // namespace

const std::array<CacheCommand, 4>& cache_commands() {
    static constexpr std::array<CacheCommand, 4> kActions = {{
        {"list", "show what is stored for each model", list},
        {"verify", "read everything, and name the damaged files", verify},
        {"prune", "remove what is damaged, stale or beyond --cache-disk", prune},
        {"clear", "remove all of reprise's files", clear},
    }};
    return kActions;
}

}  // namespace reprise::cli
