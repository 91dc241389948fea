#include "engine/backend_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <sstream>

#include "base/os.h"
#include "base/text.h"

namespace reprise::engine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModulePrefix = kModuleExtension == ".dll" ? "ggml-" : "libggml-";

std::map<std::string, std::vector<fs::path>> modules_in(const fs::path& folder) {
    std::map<std::string, std::vector<fs::path>> files;
    std::error_code unused;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, unused)) {
        const std::string stem = entry.path().stem().string();
        if (!stem.starts_with(kModulePrefix) || entry.path().extension() != kModuleExtension) continue;
        const std::size_t start = kModulePrefix.size();
        const std::string name = stem.substr(start, stem.find('-', start) - start);
        if (name != "base") files[name].push_back(entry.path());  // That one is ggml's own library.
    }
    return files;
}

// Reads "VERSION" or "VERSION BYTES". The size exposes a module that was replaced after its note was written.
std::string noted_version(const fs::path& note, const fs::path& file) {
    std::string text = read_text_file(note);
    // PowerShell's `echo` writes UTF-16, which is the same text once its zeros and its byte order mark are gone.
    std::erase_if(text, [](unsigned char c) { return c == 0 || c > 127; });
    std::string version;
    std::size_t bytes = 0;
    std::istringstream(text) >> version >> bytes;
    return bytes == 0 || bytes == os::status_of(file).value_or(os::FileStatus()).bytes ? version : "";
}

// llama.cpp's builds and archives for Linux have libggml-base.so.VERSION beside the modules, and its installs in
// ../lib.
std::string version_of_neighbour(const fs::path& folder) {
    constexpr std::string_view kBase = "libggml-base.so.";
    for (const fs::path& place : {folder, folder / "../lib", folder / "../lib64"}) {
        std::error_code unused;
        const std::string name = fs::canonical(place / "libggml-base.so", unused).filename().string();
        if (name.starts_with(kBase)) return name.substr(kBase.size());
    }
    return "";
}

}  // namespace

fs::path own_library_folder() {
    const fs::path folder = os::program_folder();
    const fs::path installed = folder.parent_path() / "lib/reprise";
    std::error_code unused;
    return folder.filename() == "bin" && fs::is_directory(installed, unused) ? installed : folder;
}

std::vector<fs::path> backend_folders() {
    if (const fs::path chosen = os::environment("REPRISE_BACKEND_DIR"); !chosen.empty()) return {chosen};
    const fs::path engines = REPRISE_BACKEND_DIR;
    if (os::program_folder().empty()) return {engines};
    const fs::path own = own_library_folder() / "backends";
    if (modules_in(own).contains("cpu")) return {own};  // An installed program must not depend on its build.
    std::error_code unused;
    return {own, fs::is_directory(engines, unused) ? engines : os::program_folder()};
}

std::vector<BackendFiles> find_backends(const std::vector<fs::path>& folders) {
    constexpr auto kOrder =
        std::to_array<std::string_view>({"blas", "zendnn", "cann", "cuda", "hip", "metal", "rpc", "sycl", "vulkan",
                                         "virtgpu", "opencl", "hexagon", "musa", "openvino", "cpu"});
    std::map<std::string, std::vector<fs::path>> files;
    for (const fs::path& folder : folders) files.merge(modules_in(folder));
    std::vector<BackendFiles> found;
    found.reserve(files.size());
    for (const auto& [name, variants] : files) found.push_back({.name = name, .variants = variants});
    std::ranges::stable_sort(found, {}, [&](const BackendFiles& each) { return std::ranges::find(kOrder, each.name); });
    return found;
}

// ggml itself compares only the version of its interface, which stays the same while its structures change. A module
// does not tell its own version, so that is taken from where it lies, or from a note beside it.
std::string version_objection(const fs::path& file, std::string_view version) {
    std::error_code unused;
    const fs::path real = fs::canonical(file, unused);
    if (real.empty()) return "there is no such file";
    const fs::path note = fs::path(real) += ".version";
    const bool has_note = fs::exists(note, unused);
    if (!has_note && fs::equivalent(real.parent_path(), REPRISE_BACKEND_DIR, unused)) return "";
    const std::string found = has_note ? noted_version(note, file) : version_of_neighbour(real.parent_path());
    if (found == version) return "";
    if (!found.empty()) return fmt::format("it is built from ggml {}, but the engine has ggml {}", found, version);
    return fmt::format("nothing shows that it is built from ggml {0}, as the engine is; if it is, write {0} into {1}",
                       version, note.string());
}

}  // namespace reprise::engine
