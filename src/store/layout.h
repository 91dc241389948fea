// Which files of a cache folder are reprise's, and how its budget is shared. Nothing here throws.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace reprise::store {

inline constexpr std::string_view kAbout = "about";
inline constexpr std::string_view kRecallStore = "recall";
inline constexpr std::string_view kResponseStore = "responses";
inline constexpr std::array kValueStores = {kRecallStore, kResponseStore};

struct File {
    std::filesystem::path path;
    std::size_t bytes = 0;  // As the budget counts them.
    double last_used = 0;   // Seconds since 1970.
};

// The files of state or values in one folder.
std::vector<std::filesystem::path> paths_in(const std::filesystem::path& folder);
std::vector<File> files_in(const std::filesystem::path& folder);
std::size_t total_bytes(const std::vector<File>& files);
// A value takes a block of the disk, however short it is.
std::size_t counted_bytes(const std::filesystem::path& path, std::size_t bytes);

// Returns whether it was there and has gone.
bool remove_file(const std::filesystem::path& path);
// Removes what dead processes were writing.
void remove_abandoned(const std::filesystem::path& folder);
// Removes the folder with its `about`, unless anything else is in it.
void remove_if_unused(const std::filesystem::path& folder);

class Layout {
public:
    // Given an empty path, the user's own cache folder. root() stays empty if there is none.
    explicit Layout(const std::filesystem::path& root);

    const std::filesystem::path& root() const { return root_; }
    std::filesystem::path model_folder(const std::string& about) const;
    std::filesystem::path values_folder(std::string_view name) const { return version_ / name; }

    // Where the self-check's result for a set-up is kept.
    std::filesystem::path check_file(const std::string& set_up) const;
    // Where the result of `reprise tune` for a model and its GPUs is kept.
    std::filesystem::path tuning_file(const std::string& subject) const;
    // Where the CPU kernels' times on a processor are kept.
    std::filesystem::path kernels_file(const std::string& processor) const;
    // Lists the files of these three kinds.
    std::vector<std::filesystem::path> result_files() const;

    std::vector<std::filesystem::path> model_folders() const;
    std::vector<std::filesystem::path> all_folders() const;
    // These list the files of every model.
    std::vector<File> state_files() const;
    std::vector<File> all_files() const;

    std::size_t default_budget() const;

private:
    std::filesystem::path root_;
    std::filesystem::path version_;
};

struct Shares {
    explicit Shares(std::size_t budget);

    std::size_t each_value_store;
    std::size_t state;
};

}  // namespace reprise::store
