// The files of ggml's back ends, and which ggml each was built from. None comes from the current folder, which may hold
// anyone's files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::engine {

#ifdef _WIN32
inline constexpr std::string_view kModuleExtension = ".dll";
#else
inline constexpr std::string_view kModuleExtension = ".so";
#endif

// A back end may have variants, such as libggml-cpu-haswell.so, of which only the best is to be loaded.
struct BackendFiles {
    std::string name;
    std::vector<std::filesystem::path> variants;
};

// Where reprise keeps its own modules: beside the program, or in ../lib/reprise once that is installed in bin.
std::filesystem::path own_library_folder();

// The folders to search. Where two have the same back end, the first one counts.
std::vector<std::filesystem::path> backend_folders();

// In the order in which ggml would load them, which decides who gets a GPU that two back ends can drive.
std::vector<BackendFiles> find_backends(const std::vector<std::filesystem::path>& folders);

// Why the file must not be loaded into ggml of this version. Empty if it may be.
std::string version_objection(const std::filesystem::path& file, std::string_view version);

}  // namespace reprise::engine
