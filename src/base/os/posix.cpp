// What Linux and macOS share.
#ifndef _WIN32

#include "base/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>
#include <stdexcept>
#include <string>
#include <system_error>
#include <tuple>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace reprise::os {
namespace {

#ifdef __APPLE__
// Time Machine leaves this folder out, so stored conversations do not go into backups.
constexpr const char* kCachesInHome = "Library/Caches";
#else
constexpr const char* kCachesInHome = ".cache";
#endif

std::array<int, 2> stop_pipe{};  // A signal handler may do little more than write.

void on_stop_signal(int /*signal*/) {
    std::ignore = std::signal(SIGINT, SIG_DFL);
    std::ignore = std::signal(SIGTERM, SIG_DFL);
    std::ignore = write(stop_pipe[1], "", 1);
}

void check(bool succeeded, const std::filesystem::path& path) {
    if (succeeded) return;
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), path.string());
}

class Descriptor {
public:
    explicit Descriptor(int number) : number_(number) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }

    int get() const { return number_; }

private:
    int number_;
};

std::int64_t nanoseconds(const timespec& time) { return (time.tv_sec * 1'000'000'000) + time.tv_nsec; }

}  // namespace

std::byte* map_pages(std::size_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef __linux__
    madvise(pages, size, MADV_HUGEPAGE);  // Page faults are most of the cost of a copy into new memory.
#endif
    return static_cast<std::byte*>(pages);
}

void unmap_pages(std::byte* pages, std::size_t size) { munmap(pages, size); }

std::string environment(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread sets it
    return value != nullptr ? value : "";
}

std::filesystem::path user_cache_folder() {
    if (std::filesystem::path chosen = environment("XDG_CACHE_HOME"); chosen.is_absolute()) return chosen;
    const std::filesystem::path home = environment("HOME");
    return home.empty() ? home : home / kCachesInHome;
}

Library::Library(const std::filesystem::path& file) : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe): it is per thread
}

Library::~Library() { dlclose(handle_); }

void* Library::find(const char* name) const { return dlsym(handle_, name); }

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return std::nullopt;
    return FileStatus{.bytes = static_cast<std::size_t>(status.st_size),
                      .modified_ns = nanoseconds(status.st_mtim),
                      .changed_ns = nanoseconds(status.st_ctim)};
}

void set_modified_time(const std::filesystem::path& path, std::chrono::system_clock::time_point time) {
    std::error_code ignored;
    std::filesystem::last_write_time(path, std::chrono::file_clock::from_sys(time), ignored);
}

void make_private_folders(const std::filesystem::path& path) {
    std::filesystem::path folder;
    for (const auto& part : path) {
        folder /= part;
        if (mkdir(folder.c_str(), S_IRWXU) == 0) {
            chmod(folder.c_str(), S_IRWXU);  // The umask may have taken some of the owner's rights.
        } else {
            check(errno == EEXIST, folder);
        }
    }
}

void write_private_file(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts) {
    std::ignore = std::signal(SIGXFSZ, SIG_IGN);
    std::string temporary = path.string().append(kTemporaryMark).append("XXXXXX");
    const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
    check(file.get() >= 0, path.parent_path());
    flock(file.get(), LOCK_EX);  // For is_abandoned().
    fchmod(file.get(), S_IRUSR | S_IWUSR);
    try {
        for (std::span<const std::byte> rest : parts) {
            while (!rest.empty()) {
                const ssize_t written = write(file.get(), rest.data(), rest.size());
                check(written > 0 || errno == EINTR, path);
                if (written > 0) rest = rest.subspan(written);
            }
        }
        check(rename(temporary.c_str(), path.c_str()) == 0, path);
    } catch (const std::system_error&) {
        unlink(temporary.c_str());
        throw;
    }
}

bool is_abandoned(const std::filesystem::path& temporary) {
    const Descriptor file(open(temporary.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status{};
    if (fstat(file.get(), &status) != 0) return false;
    const bool may_await_its_lock = status.st_size == 0 && std::time(nullptr) - status.st_mtime < 60;
    return !may_await_its_lock && flock(file.get(), LOCK_SH | LOCK_NB) == 0;
}

FileLock try_to_lock(const std::filesystem::path& path) {
    const auto file = std::make_shared<Descriptor>(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    check(file->get() >= 0, path);
    // On a file system without locks, every caller succeeds.
    return flock(file->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK ? nullptr : file;
}

void reuse_address(Socket socket) {
    const int on = 1;
    setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

void wake_reader(Socket /*socket*/) {}

void catch_stop_signals() {
    if (pipe(stop_pipe.data()) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
    std::ignore = std::signal(SIGINT, on_stop_signal);
    std::ignore = std::signal(SIGTERM, on_stop_signal);
}

void wait_for_stop_signal() {
    char byte = 0;
    while (read(stop_pipe[0], &byte, 1) < 0 && errno == EINTR) {
    }
}

}  // namespace reprise::os

#endif
