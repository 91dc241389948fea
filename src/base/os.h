// Every call to the operating system, so that a port is one more file in os/.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/text.h"

namespace reprise::os {

// Memory that goes back to the system as soon as it is unmapped. Throws std::bad_alloc.
std::byte* map_pages(std::size_t size);
void unmap_pages(std::byte* pages, std::size_t size);

// Changes those of the system's defaults that do not suit a server. Call before any thread starts.
void prepare_process();

// Its name, version and architecture.
std::string describe_system();

// The physical cores that this process may run on, or fewer if its CPU quota keeps fewer busy.
int usable_cores();
void lower_thread_priority();
// Whether the machine is drawing on its battery. False if that is unknown.
bool runs_on_battery();

// The memory that this process could still allocate without evicting its mapped files. Nothing if it is unknown.
std::optional<std::size_t> spare_memory();

// Empty if it is not set.
std::string environment(const char* name);
// Where the running program's file is, with links resolved. Empty if it is unknown.
std::filesystem::path program_folder();
// $XDG_CACHE_HOME, or else ~/.cache, ~/Library/Caches or %LOCALAPPDATA%. Empty for a user without a home.
std::filesystem::path user_cache_folder();

// A shared library, which stays loaded at least as long as this object lives.
class Library {
public:
    // Throws std::runtime_error with the cause, such as the name of another library that is missing.
    explicit Library(const std::filesystem::path& file);
    Library(const Library&) = delete;
    Library& operator=(const Library&) = delete;
    ~Library();

    // Null if it exports no such name.
    void* find(const char* name) const;

private:
    void* handle_;
};

struct FileStatus {
    std::size_t bytes = 0;
    std::int64_t modified_ns = 0;
    std::int64_t changed_ns = 0;  // Unlike the other time, no program can set it back.

    double modified_seconds() const { return 1e-9 * static_cast<double>(modified_ns); }
};
std::optional<FileStatus> status_of(const std::filesystem::path& path);
// Keeps fractions of a second, which std::filesystem drops on Windows. A failure is ignored.
void set_modified_time(const std::filesystem::path& path, std::chrono::system_clock::time_point time);

// Creates the missing folders of the path, accessible only to this user. Throws std::system_error.
void make_private_folders(const std::filesystem::path& path);

// Atomically writes a file that only this user can read. The temporary file's name adds kTemporaryMark and six
// characters. Throws std::system_error, also beyond the process's limit on file sizes.
void write_private_file(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts);
inline constexpr std::string_view kTemporaryMark = ".tmp-";
// Returns a new temporary name of that form.
inline std::filesystem::path temporary_for(std::filesystem::path path) {
    return path += std::string(kTemporaryMark) + random_word(6);
}
// Whether the process that was writing a temporary file has died.
bool is_abandoned(const std::filesystem::path& temporary);

// Held until it is destroyed or the process ends. Null if another holds it.
using FileLock = std::shared_ptr<const void>;
// Makes the file if it is missing. Throws std::system_error.
FileLock try_to_lock(const std::filesystem::path& path);

using Socket = std::intptr_t;
// Lets a restarted server bind at once, but not a second server.
void reuse_address(Socket socket);
// Wakes a thread that waits for a socket which has been shut down. Only Windows would leave it waiting.
void wake_reader(Socket socket);

// From now on the first SIGINT or SIGTERM ends the wait below. A second one ends the process.
void catch_stop_signals();
void wait_for_stop_signal();

}  // namespace reprise::os
