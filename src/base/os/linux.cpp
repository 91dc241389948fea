#ifdef __linux__

#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "base/os.h"

namespace reprise::os {
namespace {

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

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far

// glibc raises these limits by itself, but only to the size of one prompt, and a request makes a dozen copies of that.
void keep_heap_warm() {
#ifdef __GLIBC__
    constexpr int kMinMapped = 16U << 20U;
    mallopt(M_MMAP_THRESHOLD, kMinMapped);
    mallopt(M_TRIM_THRESHOLD, 2 * kMinMapped);
#endif
}

// Debian's OpenSSL looks for certificates in /usr/lib/ssl, which most other systems lack.
void name_trusted_certificates() {
    if (!environment("SSL_CERT_DIR").empty() || status_of("/usr/lib/ssl/certs")) return;
    for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                               "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (status_of(bundle)) setenv("SSL_CERT_FILE", bundle, /*replace=*/0);
    }
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

void prepare_process() {
    keep_heap_warm();
    name_trusted_certificates();
}

std::string describe_system() {
    std::string name = "Linux";
    std::ifstream release("/etc/os-release");
    for (std::string key, value; std::getline(release, key, '=') && std::getline(release, value);) {
        if (key.ends_with("PRETTY_NAME")) name = value;
    }
    std::erase(name, '"');
    utsname kernel{};
    uname(&kernel);
    return name + ", kernel " + kernel.release + ", " + kernel.machine;
}

int usable_cores() {
    std::set<std::string> cores;
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        std::ifstream file("/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings");
        std::string siblings;
        // Some sandboxes hide the topology. Each CPU then counts as a core.
        cores.insert(std::getline(file, siblings) ? siblings : "cpu" + std::to_string(cpu));
    }
    const std::size_t present = cores.empty() ? std::max(1U, std::thread::hardware_concurrency()) : cores.size();
    return std::min(static_cast<int>(present), cores_in_quota());
}

void lower_thread_priority() { std::ignore = nice(10); }

bool runs_on_battery() {
    std::error_code none;
    for (const auto& supply : std::filesystem::directory_iterator("/sys/class/power_supply", none)) {
        const auto is = [&](const char* name, std::string_view value) {
            return trim(read_text_file(supply.path() / name)) == value;
        };
        // The battery of a mouse or a headset has the scope of a device.
        if (is("status", "Discharging") && !is("scope", "Device")) return true;
    }
    return false;
}

std::optional<std::size_t> spare_memory() {
    const auto available_kib = number_in("/proc/meminfo", "MemAvailable:");
    if (!available_kib) return std::nullopt;
    const std::size_t room = std::min(*available_kib << 10U, room_in_control_groups());
    return room - std::min(room, number_in("/proc/self/status", "RssFile:").value_or(0) << 10U);
}

// Where a launcher runs the program through a loader, /proc/self/exe is that loader.
std::filesystem::path program_folder() {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives an address
    const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
    std::error_code unused;
    return std::filesystem::canonical(program != nullptr ? program : "", unused).parent_path();
}

}  // namespace reprise::os

#endif
