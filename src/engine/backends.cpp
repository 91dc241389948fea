#include "engine/backends.h"

#include <ggml-backend.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "base/os.h"
#include "base/text.h"
#include "engine/backend_files.h"
#include "engine/log.h"

namespace reprise::engine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnsuited = "it finds no hardware or driver that suits it";

std::vector<Module>& found_modules() {
    static std::vector<Module> modules;
    return modules;
}

// How well a module suits this machine, and 0 if it does not. Throws if it cannot be loaded.
int score_of(const fs::path& file) {
    const os::Library library(file);
    const auto score = reinterpret_cast<int (*)()>(library.find("ggml_backend_score"));
    return score != nullptr ? score() : 1;
}

// Returns why the module is not used, or an empty text.
std::string load_module(const fs::path& file) {
    const LogScope scope(LogMode::dry_run);
    try {
        const os::Library library(file);  // Unlike ggml, this names what is missing on every system.
        ggml_backend_reg_t backend = ggml_backend_load(file.string().c_str());
        const std::string complaint = take_complaint();
        if (backend != nullptr) {
            // A back end without a driver may say so, and still register.
            if (complaint.empty() || ggml_backend_reg_dev_count(backend) > 0) return "";
            return fmt::format("{} ({})", kUnsuited, complaint);
        }
        return complaint.empty() || contains(complaint, "ggml_backend_init returned NULL") ? std::string(kUnsuited)
                                                                                           : complaint;
    } catch (const std::runtime_error& error) {
        return error.what();
    }
}

Module load_best(const BackendFiles& backend) {
    Module best{.file = backend.variants.front(), .failure = std::string(kUnsuited)};
    int best_score = 0;
    for (const fs::path& file : backend.variants) {
        try {
            if (const std::string objection = version_objection(file, ggml_version()); !objection.empty())
                throw std::runtime_error(objection);
            const int score = backend.variants.size() == 1 ? 1 : score_of(file);
            if (score > best_score) best.file = file;
            best_score = std::max(best_score, score);
        } catch (const std::runtime_error& error) {
            if (best_score == 0) best = {.file = file, .failure = error.what()};
        }
    }
    if (best_score > 0) best.failure = load_module(best.file);
    return best;
}

void report(const Module& module) {
    if (module.failure.empty()) return;
    spdlog::log(module.is_faulty() ? spdlog::level::warn : spdlog::level::info, "{} is not used: {}",
                module.file.filename().string(), module.failure);
}

}  // namespace

bool Module::is_faulty() const {
    const bool lacks_nvidias_driver = contains(failure, "libcuda.so") || contains(failure, "nvcuda.dll");
    const bool lacks_vulkan = contains(failure, "libvulkan.so") || contains(failure, "vulkan-1.dll");
    return !failure.empty() && !failure.starts_with(kUnsuited) && !lacks_nvidias_driver && !lacks_vulkan;
}

void load_backends() {
    const std::vector<fs::path> folders = backend_folders();
    std::vector<BackendFiles> backends = find_backends(folders);
    // Those that are linked with the engine need no module.
    std::erase_if(backends, [](const BackendFiles& each) { return ggml_backend_reg_by_name(each.name.c_str()); });
    // This is ggml's variable for a back end from outside its tree.
    if (const fs::path extra = os::environment("GGML_BACKEND_PATH"); !extra.empty())
        backends.push_back({.variants = {extra}});
    for (const BackendFiles& backend : backends) report(found_modules().emplace_back(load_best(backend)));
    if (!has_cpu_backend())
        spdlog::warn("there is no CPU back end in {}; name its folder in REPRISE_BACKEND_DIR", folders.back().string());
}

const std::vector<Module>& backend_modules() { return found_modules(); }

bool has_cpu_backend() { return ggml_backend_reg_by_name("CPU") != nullptr; }

bool load_kernel_plugin() {
    if (os::program_folder().empty()) return false;
    const std::string name = fmt::format("libreprise-kernels{}", kModuleExtension);
    for (const fs::path& file : {os::program_folder() / name, own_library_folder() / name}) {
        if (!os::status_of(file)) continue;
        const Module kernels{.file = file, .failure = load_module(file)};
        report(kernels);
        return kernels.failure.empty();
    }
    return false;
}

}  // namespace reprise::engine
