#include "engine/backends.h"

#include <ggml-backend.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/os.h"
#include "base/text.h"
#include "engine/log.h"

namespace reprise::engine {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32
constexpr std::string_view kPrefix = "ggml-";
constexpr std::string_view kExtension = ".dll";
#else
constexpr std::string_view kPrefix = "libggml-";
constexpr std::string_view kExtension = ".so";
#endif

// The result is never empty: given no folder, ggml would also search the current one.
fs::path backend_folder() {
    if (fs::path chosen = os::environment("REPRISE_BACKEND_DIR"); !chosen.empty()) return chosen;
    std::error_code unused;
    const fs::path own = os::program_folder();
    return own.empty() || fs::is_directory(REPRISE_BACKEND_DIR, unused) ? fs::path(REPRISE_BACKEND_DIR) : own;
}

// Groups files by back end. One may have variants, such as libggml-cpu-haswell.so, of which ggml loads the best.
std::map<std::string, std::vector<fs::path>> backend_files(const fs::path& folder) {
    std::map<std::string, std::vector<fs::path>> files;
    std::error_code unused;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unused)) {
        const std::string stem = entry.path().stem().string();
        if (!stem.starts_with(kPrefix) || entry.path().extension() != kExtension) continue;
        const std::string name = stem.substr(kPrefix.size(), stem.find('-', kPrefix.size()) - kPrefix.size());
        if (name != "base") files[name].push_back(entry.path());  // That one is ggml's own library.
    }
    return files;
}

// Warns if the file is at fault, and not if this machine only lacks the hardware or the driver for it.
bool load_backend(const fs::path& file) {
    const LogScope scope(LogMode::dry_run);
    if (ggml_backend_load(file.string().c_str()) != nullptr) return true;
    const std::string complaint = take_complaint();
    if (complaint.empty() || contains(complaint, "ggml_backend_init returned NULL")) {
        spdlog::info("{} is not used: it finds no hardware or driver that suits it", file.filename().string());
    } else {
        spdlog::warn("{} is not used: {}", file.filename().string(), complaint);
    }
    return false;
}

}  // namespace

void load_backends() {
    const fs::path folder = backend_folder();
    const auto said = transcript_of([&] { ggml_backend_load_all_from_path(folder.string().c_str()); });
    // ggml's search logs the files that it loads, but not why it skips others. Loading those by name gives the cause.
    const auto is_named = [&](const fs::path& file) {
        return std::ranges::any_of(said,
                                   [path = file.string()](const std::string& line) { return contains(line, path); });
    };
    for (const auto& [name, files] : backend_files(folder)) {
        if (ggml_backend_reg_by_name(name.c_str()) != nullptr || std::ranges::any_of(files, is_named)) continue;
        for (const fs::path& file : files) {
            if (load_backend(file)) break;
        }
    }
    if (ggml_backend_reg_by_name("CPU") == nullptr)
        spdlog::warn("there is no CPU back end in {}; name its folder in REPRISE_BACKEND_DIR", folder.string());
}

bool load_kernel_plugin() {
    fs::path folder = os::program_folder();
    if (folder.empty()) return false;
    constexpr std::string_view kName = "libreprise-kernels.so";
    std::error_code unused;
    if (folder.filename() == "bin" && !fs::exists(folder / kName, unused)) folder.replace_filename("lib/reprise");
    return fs::exists(folder / kName, unused) && load_backend(folder / kName);
}

}  // namespace reprise::engine
