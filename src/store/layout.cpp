#include "store/layout.h"

#include <algorithm>

#include "base/os.h"
#include "store/frame.h"

namespace reprise::store {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCheckExtension = ".check";
constexpr std::string_view kTuningExtension = ".tuning";
constexpr std::string_view kKernelsExtension = ".kernels";
constexpr std::size_t kBlockBytes = 4096;
constexpr std::size_t kLargestValueStore = std::size_t{128} << 20U;
constexpr std::size_t kLargestDefault = std::size_t{64} << 30U;

bool is_short_name(const fs::path& name) {
    const std::string text = name.string();
    return text.size() == kShortNameSize && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool is_frame(const fs::path& name) {
    const fs::path extension = name.extension();
    return is_short_name(name.stem()) &&
           (extension == kBlockExtension || extension == kCheckpointExtension || extension == kValueExtension);
}

bool is_temporary(const fs::path& name) {
    return name.extension().string().starts_with(os::kTemporaryMark) &&
           (name.stem() == kAbout || is_frame(name.stem()));
}

template <class Wanted>
std::vector<fs::path> entries(const fs::path& folder, const Wanted& wanted) {
    std::vector<fs::path> found;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
        if (wanted(entry->path().filename())) found.push_back(entry->path());
    }
    return found;
}

std::vector<File> files_in_each(const std::vector<fs::path>& folders) {
    std::vector<File> files;
    for (const fs::path& folder : folders) std::ranges::move(files_in(folder), std::back_inserter(files));
    return files;
}

fs::path chosen_root(const fs::path& given) {
    std::error_code ignored;
    if (!given.empty()) return fs::absolute(given, ignored);
    const fs::path folder = os::user_cache_folder();
    return folder.empty() ? folder : folder / "reprise";
}

}  // namespace

std::vector<fs::path> paths_in(const fs::path& folder) { return entries(folder, is_frame); }

std::vector<File> files_in(const fs::path& folder) {
    std::vector<File> files;
    for (const fs::path& path : paths_in(folder)) {
        if (const auto status = os::status_of(path))
            files.push_back({path, counted_bytes(path, status->bytes), status->modified_seconds()});
    }
    return files;
}

std::size_t total_bytes(const std::vector<File>& files) {
    std::size_t bytes = 0;
    for (const File& file : files) bytes += file.bytes;
    return bytes;
}

std::size_t counted_bytes(const fs::path& path, std::size_t bytes) {
    return path.extension() == kValueExtension ? std::max(bytes, kBlockBytes) : bytes;
}

bool remove_file(const fs::path& path) {
    std::error_code ignored;
    return fs::remove(path, ignored);
}

void remove_abandoned(const fs::path& folder) {
    for (const fs::path& path : entries(folder, is_temporary)) {
        if (os::is_abandoned(path)) remove_file(path);
    }
}

void remove_if_unused(const fs::path& folder) {
    std::error_code ignored;
    if (!fs::is_directory(fs::symlink_status(folder, ignored))) return;
    if (!entries(folder, [](const fs::path& name) { return name != kAbout; }).empty()) return;
    remove_file(folder / kAbout);
    remove_file(folder);
}

Layout::Layout(const fs::path& root) : root_(chosen_root(root)), version_(root_ / "v1") {}

fs::path Layout::model_folder(const std::string& about) const { return version_ / short_name(digest_of({about})); }

fs::path Layout::check_file(const std::string& set_up) const {
    return version_ / (short_name(digest_of({set_up})) += kCheckExtension);
}

fs::path Layout::tuning_file(const std::string& subject) const {
    return version_ / (short_name(digest_of({subject})) += kTuningExtension);
}

fs::path Layout::kernels_file(const std::string& processor) const {
    return version_ / (short_name(digest_of({processor})) += kKernelsExtension);
}

std::vector<fs::path> Layout::result_files() const {
    return entries(version_, [](const fs::path& name) {
        return is_short_name(name.stem()) &&
               (name.extension() == kCheckExtension || name.extension() == kTuningExtension ||
                name.extension() == kKernelsExtension);
    });
}

std::vector<fs::path> Layout::model_folders() const { return entries(version_, is_short_name); }

std::vector<fs::path> Layout::all_folders() const {
    std::vector<fs::path> folders = model_folders();
    for (const std::string_view values : kValueStores) folders.push_back(values_folder(values));
    return folders;
}

std::vector<File> Layout::state_files() const { return files_in_each(model_folders()); }

std::vector<File> Layout::all_files() const { return files_in_each(all_folders()); }

// What is already stored counts as free, or the budget would shrink with every start.
std::size_t Layout::default_budget() const {
    fs::path existing = version_;
    while (!os::status_of(existing) && existing.has_relative_path()) existing = existing.parent_path();
    std::error_code error;
    const fs::space_info space = fs::space(existing, error);
    const std::size_t room = (error ? 0 : space.available) + total_bytes(all_files());
    return std::min(kLargestDefault, room / 4);
}

Shares::Shares(std::size_t budget)
    : each_value_store(std::min(budget / 32, kLargestValueStore)),
      state(budget - (kValueStores.size() * each_value_store)) {}

}  // namespace reprise::store
