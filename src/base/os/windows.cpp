#ifdef _WIN32

#include "base/os.h"

// clang-format off
#include <windows.h>
#include <dbghelp.h>
#include <sddl.h>
// clang-format on

#include <cxxabi.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <new>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "base/process.h"

// This tells mingw-w64's start-up code to leave an argument such as * as it is.
extern "C" {
int _dowildcard = 0;
}

namespace reprise::os {
namespace {

namespace fs = std::filesystem;

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;
using LocalMemory = std::unique_ptr<void, decltype(&LocalFree)>;

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// What a library imports may lie beside it, beside the program, or in the system's folder.
constexpr DWORD kTrustedFolders = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;

// At a thread's end, winpthreads runs two clean-ups in the order in which they were first used. One frees the thread's
// variables, and the other runs their destructors. This call puts the destructors first, or they would corrupt the
// heap.
[[gnu::constructor(101)]] void order_thread_clean_ups() {
    abi::__cxa_thread_atexit([](void* /*unused*/) {}, nullptr, nullptr);
}

HANDLE stop_event = CreateEventW(nullptr, TRUE, FALSE, nullptr);
std::atomic<bool> stopping = false;

// Runs on a thread of its own.
BOOL WINAPI on_console_event(DWORD event) {
    if (stopping.exchange(true)) return FALSE;  // The default handler ends the process.
    SetEvent(stop_event);
    // After a closed console or a shutdown, the process ends as soon as this returns.
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
    return TRUE;
}

void check(bool succeeded, const fs::path& subject) {
    if (succeeded) return;
    const int cause = static_cast<int>(GetLastError());
    throw std::system_error(cause, std::system_category(), subject.string());
}

// Null if it fails.
Handle open_file(const fs::path& path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags,
                 SECURITY_ATTRIBUTES* security = nullptr) {
    HANDLE file = CreateFileW(path.c_str(), access, sharing, security, disposition, flags, nullptr);
    return {file == INVALID_HANDLE_VALUE ? nullptr : file, CloseHandle};
}

// Gives this process's user all rights, and inherits nobody else's.
LocalMemory describe_private_access() {
    HANDLE opened = nullptr;
    check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &opened), "OpenProcessToken");
    const Handle token(opened, CloseHandle);
    struct {
        TOKEN_USER user;
        BYTE room_for_its_id[SECURITY_MAX_SID_SIZE];
    } answer{};
    DWORD size = 0;
    check(GetTokenInformation(token.get(), TokenUser, &answer, sizeof answer, &size), "GetTokenInformation");
    wchar_t* id = nullptr;
    check(ConvertSidToStringSidW(answer.user.User.Sid, &id), "ConvertSidToStringSid");
    const LocalMemory id_owner(id, LocalFree);
    const std::wstring rule = L"D:P(A;OICI;FA;;;" + std::wstring(id) + L")";
    PSECURITY_DESCRIPTOR descriptor = nullptr;
    check(ConvertStringSecurityDescriptorToSecurityDescriptorW(rule.c_str(), SDDL_REVISION_1, &descriptor, nullptr),
          rule);
    return {descriptor, LocalFree};
}

SECURITY_ATTRIBUTES private_access() {
    static const LocalMemory descriptor = describe_private_access();
    return {.nLength = sizeof(SECURITY_ATTRIBUTES), .lpSecurityDescriptor = descriptor.get(), .bInheritHandle = FALSE};
}

// Windows counts tenths of a microsecond since 1601.
constexpr std::int64_t kUnixEpoch = 116'444'736'000'000'000;

std::int64_t unix_nanoseconds(const LARGE_INTEGER& time) {
    return std::max<std::int64_t>(time.QuadPart - kUnixEpoch, 0) * 100;
}

fs::path wide_environment(const fs::path& name) {
    const wchar_t* value = _wgetenv(name.c_str());
    return value != nullptr ? value : L"";
}

void write_all(const Handle& file, std::span<const std::byte> rest, const fs::path& path) {
    constexpr std::size_t kLargestWrite = std::size_t{16} << 20U;
    while (!rest.empty()) {
        const auto size = static_cast<DWORD>(std::min(rest.size(), kLargestWrite));
        DWORD written = 0;
        check(WriteFile(file.get(), rest.data(), size, &written, nullptr), path);
        rest = rest.subspan(written);
    }
}

// Windows says only that some module was not found, so this tries each one that the file imports. Empty if all load.
std::string missing_import(const fs::path& file) {
    const std::unique_ptr<HINSTANCE__, decltype(&FreeLibrary)> image(
        LoadLibraryExW(file.c_str(), nullptr, DONT_RESOLVE_DLL_REFERENCES), FreeLibrary);
    if (!image) return "";
    ULONG size = 0;
    const auto* entry = static_cast<const IMAGE_IMPORT_DESCRIPTOR*>(
        ImageDirectoryEntryToData(image.get(), TRUE, IMAGE_DIRECTORY_ENTRY_IMPORT, &size));
    for (; entry != nullptr && entry->Name != 0; ++entry) {
        const char* name = reinterpret_cast<const char*>(image.get()) + entry->Name;
        if (status_of(file.parent_path() / name)) continue;
        HMODULE imported = LoadLibraryExA(name, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
        if (imported == nullptr) return name;
        FreeLibrary(imported);
    }
    return "";
}

}  // namespace

Library::Library(const fs::path& file)
    : handle_(LoadLibraryExW(fs::absolute(file).make_preferred().c_str(), nullptr, kTrustedFolders)) {
    if (handle_ != nullptr) return;
    const std::string cause = std::system_category().message(static_cast<int>(GetLastError()));
    const std::string missing = missing_import(file);
    throw std::runtime_error(missing.empty() ? cause : "it needs " + missing + ", which cannot be loaded");
}

Library::~Library() { FreeLibrary(static_cast<HMODULE>(handle_)); }

void* Library::find(const char* name) const {
    return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name));
}

std::byte* map_pages(std::size_t size) {
    void* pages = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (pages == nullptr) throw std::bad_alloc();
    return static_cast<std::byte*>(pages);
}

void unmap_pages(std::byte* pages, std::size_t /*size*/) { VirtualFree(pages, 0, MEM_RELEASE); }

// Those of the process's processor group, which has at most 64 logical processors.
int usable_cores() {
    DWORD_PTR allowed = 0;
    DWORD_PTR present = 0;
    if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) || allowed == 0) allowed = ~DWORD_PTR{0};
    DWORD bytes = 0;
    GetLogicalProcessorInformation(nullptr, &bytes);
    std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
    check(GetLogicalProcessorInformation(parts.data(), &bytes), "GetLogicalProcessorInformation");
    const auto cores = std::ranges::count_if(parts, [&](const auto& part) {
        return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
    });
    return std::max(1, static_cast<int>(cores));
}

// packaging/windows/reprise.manifest makes UTF-8 the code page of arguments and paths.
void prepare_process() {
    SetConsoleOutputCP(CP_UTF8);
    SetDllDirectoryW(L"");                 // No library is to come from the current folder.
    SetErrorMode(SEM_FAILCRITICALERRORS);  // A missing library is then an error in the log, and opens no dialog.
}

std::string describe_system() {
    OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof(OSVERSIONINFOW)};
    GetVersionExW(&version);
    return "Windows " + std::to_string(version.dwMajorVersion) + ", build " + std::to_string(version.dwBuildNumber);
}

void lower_thread_priority() { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_BELOW_NORMAL); }

bool runs_on_battery() {
    SYSTEM_POWER_STATUS power{};
    return GetSystemPowerStatus(&power) && power.ACLineStatus == 0;
}

// Mapped files that the process has read are in its working set, so they do not count as available.
std::optional<std::size_t> spare_memory() {
    MEMORYSTATUSEX memory{.dwLength = sizeof(MEMORYSTATUSEX)};
    if (!GlobalMemoryStatusEx(&memory)) return std::nullopt;
    return std::min(memory.ullAvailPhys, memory.ullAvailPageFile);
}

// In UTF-8, whatever the code page: that is what mingw-w64's paths convert to.
std::string environment(const char* name) { return wide_environment(name).string(); }

fs::path program_folder() {
    constexpr DWORD kLongestPath = 32768;
    std::wstring program(kLongestPath, L'\0');
    program.resize(GetModuleFileNameW(nullptr, program.data(), kLongestPath));
    return fs::path(program).parent_path();
}

fs::path user_cache_folder() {
    if (fs::path chosen = wide_environment("XDG_CACHE_HOME"); chosen.is_absolute()) return chosen;
    return wide_environment("LOCALAPPDATA");
}

std::optional<FileStatus> status_of(const fs::path& path) {
    // Without this flag, a folder cannot be opened.
    const Handle file = open_file(path, FILE_READ_ATTRIBUTES, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    FILE_BASIC_INFO times{};
    FILE_STANDARD_INFO sizes{};
    if (!file || !GetFileInformationByHandleEx(file.get(), FileBasicInfo, &times, sizeof times) ||
        !GetFileInformationByHandleEx(file.get(), FileStandardInfo, &sizes, sizeof sizes))
        return std::nullopt;
    return FileStatus{.bytes = static_cast<std::size_t>(sizes.EndOfFile.QuadPart),
                      .modified_ns = unix_nanoseconds(times.LastWriteTime),
                      .changed_ns = unix_nanoseconds(times.ChangeTime)};
}

void set_modified_time(const fs::path& path, std::chrono::system_clock::time_point time) {
    const Handle file = open_file(path, FILE_WRITE_ATTRIBUTES, kShareAll, OPEN_EXISTING, 0);
    FILE_BASIC_INFO times{};  // A zero leaves that time as it is.
    times.LastWriteTime.QuadPart = kUnixEpoch + (std::chrono::nanoseconds(time.time_since_epoch()).count() / 100);
    if (file) SetFileInformationByHandle(file.get(), FileBasicInfo, &times, sizeof times);
}

// From the end, since a drive or a share at the start can be neither made nor always seen.
void make_private_folders(const fs::path& path) {
    if (!path.has_relative_path() || status_of(path)) return;
    make_private_folders(path.parent_path());
    SECURITY_ATTRIBUTES access = private_access();
    check(CreateDirectoryW(path.c_str(), &access) || GetLastError() == ERROR_ALREADY_EXISTS, path);
}

void write_private_file(const fs::path& path, std::span<const std::span<const std::byte>> parts) {
    const fs::path temporary = temporary_for(path);
    SECURITY_ATTRIBUTES access = private_access();
    // Shared with nobody, for is_abandoned().
    Handle file = open_file(temporary, GENERIC_WRITE, 0, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, &access);
    check(file != nullptr, path.parent_path());
    try {
        for (const std::span<const std::byte> part : parts) write_all(file, part, path);
        file.reset();
        check(MoveFileExW(temporary.c_str(), path.c_str(), MOVEFILE_REPLACE_EXISTING), path);
    } catch (const std::system_error&) {
        file.reset();
        DeleteFileW(temporary.c_str());
        throw;
    }
}

bool is_abandoned(const fs::path& temporary) {
    const auto status = status_of(temporary);
    const bool may_await_its_name = status && static_cast<double>(std::time(nullptr)) - status->modified_seconds() < 60;
    return !may_await_its_name && open_file(temporary, GENERIC_READ, kShareAll, OPEN_EXISTING, 0) != nullptr;
}

std::shared_ptr<const void> try_to_lock(const fs::path& path) {
    Handle file = open_file(path, GENERIC_READ | GENERIC_WRITE, kShareAll, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL);
    check(file != nullptr, path);
    // A lock also bars reads and writes, so it is on a byte that no file reaches.
    if (!LockFile(file.get(), 0, MAXLONG, 1, 0) && GetLastError() == ERROR_LOCK_VIOLATION) return nullptr;
    return file;
}

// Windows does just that by default. Its SO_REUSEADDR would let a second server take the port.
void reuse_address(Socket /*socket*/) {}

void wake_reader(Socket socket) {
    if (socket != -1) CancelIoEx(reinterpret_cast<HANDLE>(socket), nullptr);
}

void catch_stop_signals() {
    check(stop_event != nullptr, "CreateEvent");
    check(SetConsoleCtrlHandler(on_console_event, TRUE), "SetConsoleCtrlHandler");
}

void wait_for_stop_signal() { WaitForSingleObject(stop_event, INFINITE); }

void send_stop_signal_to_self() { SetEvent(stop_event); }

}  // namespace reprise::os

#endif
