#include "hub/folders.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/os.h"
#include "base/text.h"
#include "hub/errors.h"
#include "hub/partial_file.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "models--";
constexpr const char* kNoFolder = "there is no folder for downloads: set LLAMA_CACHE";

constexpr const char* kHomeVariable = fs::path::preferred_separator == '/' ? "HOME" : "USERPROFILE";

// A leading "~" is the user's folder, since neither a service's unit nor an .env file expands it.
fs::path path_in(const char* variable) {
    const std::string value = os::environment(variable);
    return value == "~" || value.starts_with("~/") ? os::environment(kHomeVariable) + value.substr(1) : value;
}

// A file or folder in the home of Hugging Face's tools. Empty if they have none.
fs::path in_hub_home(const char* name) {
    constexpr std::array<std::pair<const char*, const char*>, 3> kHomes = {{
        {"HF_HOME", ""},
        {"XDG_CACHE_HOME", "huggingface"},
        {kHomeVariable, ".cache/huggingface"},
    }};
    for (const auto& [variable, below] : kHomes) {
        if (const fs::path base = path_in(variable); !base.empty()) return base / below / name;
    }
    return {};
}

fs::path first_folder(const std::vector<fs::path>& folders) {
    if (folders.empty()) throw Failure(kNoFolder);
    return folders.front();
}

fs::path hub_folder() { return first_folder(hub_folders()); }

std::vector<fs::path> folders_in(const fs::path& parent) {
    std::vector<fs::path> folders;
    if (!fs::is_directory(parent)) return folders;
    for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
        if (entry.is_directory()) folders.push_back(entry.path());
    }
    return folders;
}

}  // namespace

Snapshot read_snapshot(const fs::path& folder) {
    Snapshot snapshot{.folder = folder};
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
        if (entry.is_regular_file()) snapshot.files.push_back(entry.path().lexically_relative(folder).generic_string());
    }
    std::ranges::sort(snapshot.files);
    return snapshot;
}

RepositoryFolder::RepositoryFolder(const std::string& repository) : RepositoryFolder(hub_folder(), repository) {}

RepositoryFolder::RepositoryFolder(const fs::path& cache, const std::string& repository)
    : path_(cache / fmt::format("{}{}", kPrefix, fmt::join(split(repository, '/'), "--"))) {}

std::vector<Snapshot> RepositoryFolder::snapshots() const {
    const std::string current(trim(read_text_file(path_ / "refs" / "main")));
    std::vector<fs::path> folders = folders_in(path_ / "snapshots");
    std::ranges::sort(folders, std::greater(), [&](const fs::path& folder) {
        return std::pair(folder.filename() == current, fs::last_write_time(folder));
    });
    std::vector<Snapshot> all;
    std::ranges::transform(folders, std::back_inserter(all), read_snapshot);
    return all;
}

void RepositoryFolder::point(const std::string& branch, const std::string& commit) const {
    const fs::path file = path_ / "refs" / branch;
    if (read_text_file(file) == commit) return;
    fs::create_directories(file.parent_path());
    write_text_file(file, commit);
}

void link_blob(const fs::path& blob, const fs::path& name) {
    fs::create_directories(name.parent_path());
    if (fs::exists(name) && fs::equivalent(name, blob)) return;
    fs::remove(name);
    // Windows lets few users make symbolic links, and some file systems have no links at all.
    std::error_code error;
    fs::create_symlink(blob.lexically_relative(name.parent_path()), name, error);
    if (!fs::exists(name)) fs::create_hard_link(blob, name, error);
    if (!fs::exists(name)) fs::rename(blob, name);
}

std::vector<std::string> cached_repositories() {
    std::vector<std::string> repositories;
    for (const fs::path& folder : folders_in(hub_folder())) {
        if (std::string name = repository_in(folder); !name.empty()) repositories.push_back(std::move(name));
    }
    return repositories;
}

std::string repository_in(const fs::path& folder) {
    std::string name = folder.filename().string();
    const std::size_t gap = name.find("--", kPrefix.size());
    if (!name.starts_with(kPrefix) || gap == std::string::npos) return "";
    return name.replace(gap, 2, "/").substr(kPrefix.size());
}

fs::path url_folder() { return first_folder(url_folders()); }

std::vector<fs::path> hub_folders() {
    const fs::path home = home_folder();
    return distinct_folders({path_in("LLAMA_CACHE"), path_in("HF_HUB_CACHE"), path_in("HUGGINGFACE_HUB_CACHE"),
                             in_hub_home("hub"), home.empty() ? home : home / ".cache/huggingface/hub"});
}

std::vector<fs::path> url_folders() {
    const fs::path caches = os::user_cache_folder();
    return distinct_folders({path_in("LLAMA_CACHE"), caches.empty() ? caches : caches / "llama.cpp"});
}

fs::path home_folder() { return os::environment(kHomeVariable); }

std::vector<fs::path> distinct_folders(const std::vector<fs::path>& folders) {
    std::vector<fs::path> distinct;
    for (const fs::path& folder : folders) {
        const auto is_same = [&](const fs::path& earlier) {
            std::error_code ignored;
            return earlier == folder || fs::equivalent(earlier, folder, ignored);
        };
        if (!folder.empty() && std::ranges::none_of(distinct, is_same)) distinct.push_back(folder);
    }
    return distinct;
}

fs::path token_file() {
    const fs::path chosen = path_in("HF_TOKEN_PATH");
    return chosen.empty() ? in_hub_home("token") : chosen;
}

}  // namespace reprise::hub
