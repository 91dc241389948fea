// For Linux and other POSIX systems.
#ifndef _WIN32

#include "base/os.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <new>
#include <set>
#include <sstream>
#include <string>
#include <system_error>
#include <thread>
#include <tuple>
#include <vector>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#ifdef __linux__
#include <sys/auxv.h>
#endif

#ifdef __APPLE__
#include <mach-o/dyld.h>
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

namespace reprise::os {
namespace {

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

// The number after `label` in one of the kernel's tables.
std::optional<std::size_t> number_in(const std::filesystem::path& table, std::string_view label = "") {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
        std::size_t number = 0;
        if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) return number;
    }
    return std::nullopt;
}

struct ControlGroup {
    std::filesystem::path folder;
    bool is_v2 = false;
};

// The groups in which `controller` may limit this process: its own, and those above it. A container may have its own
// group mounted as the root, so that the folders below it are missing.
std::vector<ControlGroup> control_groups(const std::string& controller) {
    const std::filesystem::path root = "/sys/fs/cgroup";
    std::vector<ControlGroup> groups;
    std::ifstream table("/proc/self/cgroup");
    // A line is NUMBER:CONTROLLERS:PATH. Version 2 names no controllers.
    for (std::string number, names, path;
         std::getline(table, number, ':') && std::getline(table, names, ':') && std::getline(table, path);) {
        const bool is_v2 = names.empty();
        if (!is_v2 && std::ranges::count(split(names, ','), controller) == 0) continue;
        groups.push_back({.folder = is_v2 ? root : root / controller, .is_v2 = is_v2});
        for (const std::string& part : split(path, '/'))
            groups.push_back({.folder = groups.back().folder / part, .is_v2 = is_v2});
    }
    return groups;
}

// The smallest free memory among this process's cgroups. The page cache counts as free.
std::size_t room_in_control_groups() {
    std::size_t least = SIZE_MAX;
    for (const auto& [folder, is_v2] : control_groups("memory")) {
        const auto limit = number_in(folder / (is_v2 ? "memory.max" : "memory.limit_in_bytes"));
        const auto held = number_in(folder / "memory.stat", is_v2 ? "anon " : "total_rss ");
        if (limit) least = std::min(least, *limit - std::min(*limit, held.value_or(0)));
    }
    return least;
}

// How many threads it takes to use up the smallest CPU quota of this process's control groups.
int cores_in_quota() {
    std::int64_t least = INT_MAX;
    for (const auto& [folder, is_v2] : control_groups("cpu")) {
        // Without a limit, the quota is "max" or -1.
        std::int64_t quota = 0;
        std::int64_t period = 0;
        if (is_v2) {
            std::ifstream(folder / "cpu.max") >> quota >> period;
        } else {
            std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
            std::ifstream(folder / "cpu.cfs_period_us") >> period;
        }
        if (quota > 0 && period > 0) least = std::min(least, ((quota - 1) / period) + 1);
    }
    return static_cast<int>(least);
}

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

int usable_cores() {
    std::set<std::string> cores;
#ifdef __linux__
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        std::ifstream file("/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings");
        std::string siblings;
        // Some sandboxes hide the topology. Each CPU then counts as a core.
        cores.insert(std::getline(file, siblings) ? siblings : "cpu" + std::to_string(cpu));
    }
#endif
    const std::size_t present = cores.empty() ? std::max(1U, std::thread::hardware_concurrency()) : cores.size();
    return std::min(static_cast<int>(present), cores_in_quota());
}

// glibc raises these limits by itself, but only to the size of one prompt, and a request makes a dozen copies of that.
void keep_heap_warm() {
#ifdef __GLIBC__
    constexpr int kMinMapped = 16U << 20U;
    // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far
    mallopt(M_MMAP_THRESHOLD, kMinMapped);
    mallopt(M_TRIM_THRESHOLD, 2 * kMinMapped);
    // NOLINTEND(concurrency-mt-unsafe)
#endif
}

void lower_thread_priority() {
#ifdef __linux__
    std::ignore = nice(10);  // Elsewhere this would slow the whole process.
#endif
}

std::optional<std::size_t> spare_memory() {
    const auto available_kib = number_in("/proc/meminfo", "MemAvailable:");
    if (!available_kib) return std::nullopt;
    const std::size_t room = std::min(*available_kib << 10U, room_in_control_groups());
    return room - std::min(room, number_in("/proc/self/status", "RssFile:").value_or(0) << 10U);
}

std::string environment(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it
    return value != nullptr ? value : "";
}

std::filesystem::path program_folder() {
    std::string program;
#ifdef __linux__
    // Where a launcher runs the program through a loader, /proc/self/exe is that loader.
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives an address
    if (const auto* name = reinterpret_cast<const char*>(getauxval(AT_EXECFN))) program = name;
#elif defined(__APPLE__)
    std::array<char, PATH_MAX> name{};
    if (std::uint32_t size = name.size(); _NSGetExecutablePath(name.data(), &size) == 0) program = name.data();
#endif
    std::error_code unused;
    return std::filesystem::canonical(program, unused).parent_path();
}

std::filesystem::path user_cache_folder() {
    if (std::filesystem::path chosen = environment("XDG_CACHE_HOME"); chosen.is_absolute()) return chosen;
    const std::filesystem::path home = environment("HOME");
    return home.empty() ? home : home / ".cache";
}

std::optional<FileStatus> status_of(const std::filesystem::path& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) return std::nullopt;
    return FileStatus{.bytes = static_cast<std::size_t>(status.st_size),
                      .modified_ns = nanoseconds(status.st_mtim),
                      .changed_ns = nanoseconds(status.st_ctim)};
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

void lengthen_backlog(Socket socket) { listen(static_cast<int>(socket), SOMAXCONN); }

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
