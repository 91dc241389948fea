#include "base/os.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <new>
#include <set>
#include <string>
#include <system_error>
#include <thread>
#include <tuple>

namespace reprise::os {
namespace {

std::array<int, 2> stop_pipe{};  // A signal handler may do little more than write.

void on_stop_signal(int /*signal*/) {
    std::ignore = std::signal(SIGINT, SIG_DFL);
    std::ignore = std::signal(SIGTERM, SIG_DFL);
    std::ignore = write(stop_pipe[1], "", 1);
}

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
        if (std::string siblings; std::getline(file, siblings)) cores.insert(siblings);
    }
#endif
    return static_cast<int>(cores.empty() ? std::max(1U, std::thread::hardware_concurrency()) : cores.size());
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
