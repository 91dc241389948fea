#ifdef __APPLE__

#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <pthread/qos.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/os.h"

namespace reprise::os {
namespace {

// Zero if the system has no such setting.
template <class Value>
Value system_setting(const char* name) {
    Value value{};
    std::size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : Value{};
}

std::string system_text(const char* name) { return system_setting<std::array<char, 256>>(name).data(); }

}  // namespace

// A process starts with room for 256 open files, fewer than the connections that a server takes.
void prepare_process() {
    rlimit files{};
    if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, OPEN_MAX));
    setrlimit(RLIMIT_NOFILE, &files);
}

std::string describe_system() {
    return "macOS " + system_text("kern.osproductversion") + ", " + system_text("hw.machine");
}

// Level 0 has the performance cores. A thread on an efficiency core would hold up the others at every barrier.
int usable_cores() {
    const int fastest = system_setting<int>("hw.perflevel0.physicalcpu");
    return std::max(1, fastest > 0 ? fastest : system_setting<int>("hw.physicalcpu"));
}

void lower_thread_priority() { pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0); }

// IOKit is loaded here so that the build needs none of Apple's frameworks.
bool runs_on_battery() {
    constexpr double kUnlimited = -2;  // This is kIOPSTimeRemainingUnlimited, the estimate on mains power.
    static const Library kIoKit("/System/Library/Frameworks/IOKit.framework/IOKit");
    const auto estimate = reinterpret_cast<double (*)()>(kIoKit.find("IOPSGetTimeRemainingEstimate"));
    return estimate != nullptr && estimate() != kUnlimited;
}

// The system gives up free, purgeable and file-backed pages without swapping. This process's own files are left out.
std::optional<std::size_t> spare_memory() {
    static const host_t kHost = mach_host_self();
    vm_statistics64_data_t pages{};
    mach_msg_type_number_t fields = HOST_VM_INFO64_COUNT;
    if (host_statistics64(kHost, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &fields) != KERN_SUCCESS)
        return std::nullopt;
    // Pages that were read ahead count both as free and as file-backed.
    const std::size_t free = pages.free_count - std::min(pages.free_count, pages.speculative_count);
    const std::size_t room = (free + pages.purgeable_count + pages.external_page_count) * vm_kernel_page_size;

    task_vm_info_data_t own{};
    fields = TASK_VM_INFO_COUNT;
    task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&own), &fields);
    return room - std::min<std::size_t>(room, own.external);
}

std::filesystem::path program_folder() {
    std::array<char, PATH_MAX> program{};
    if (std::uint32_t size = program.size(); _NSGetExecutablePath(program.data(), &size) != 0) return {};
    std::error_code unused;
    return std::filesystem::canonical(program.data(), unused).parent_path();
}

}  // namespace reprise::os

#endif
