#ifdef _WIN32

#include "base/process.h"

// clang-format off
#include <windows.h>
// clang-format on

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <regex>
#include <system_error>

#include "base/errors.h"

namespace reprise::os {
namespace {

using SharedHandle = std::shared_ptr<void>;

[[noreturn]] void throw_last_error(const char* what, const std::filesystem::path& path) {
    const int cause = static_cast<int>(GetLastError());
    throw std::system_error(cause, std::system_category(), what + path.string());
}

SharedHandle open_shared(const std::filesystem::path& path, DWORD disposition, bool is_inherited) {
    SECURITY_ATTRIBUTES security{.nLength = sizeof security, .bInheritHandle = is_inherited};
    HANDLE file =
        CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                    &security, disposition, FILE_ATTRIBUTE_NORMAL, nullptr);
    if (file == INVALID_HANDLE_VALUE) throw_last_error("cannot open ", path);
    return {file, CloseHandle};
}

std::wstring from_utf8(const std::string& text) {
    const int size = static_cast<int>(text.size());
    std::wstring wide(text.size(), L'\0');
    wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
    return wide;
}

// The C runtime reads the result as one argument, and cmd.exe sees all of it as quoted. Backslashes are special only
// before a quotation mark.
std::string quoted_argument(const std::string& word, bool is_for_batch) {
    std::string text = "\"";
    std::size_t backslashes = 0;
    for (const char c : word) {
        if (c == '"') text.append(backslashes, '\\').push_back(is_for_batch ? '"' : '\\');
        text += c;
        backslashes = c == '\\' ? backslashes + 1 : 0;
    }
    return text.append(backslashes, '\\') + '"';
}

bool is_batch_file(const std::filesystem::path& file) {
    const std::string extension = lower_case(file.extension().string());
    return extension == ".cmd" || extension == ".bat";
}

// npm installs a program as a batch file whose last line runs the real one. Running that directly spares the arguments
// the rules of cmd.exe, and the user its question after Ctrl-C. Any other command is returned as it is.
Command without_npm_shim(const Command& command) {
    if (!is_batch_file(command.program)) return command;
    const std::string text = read_text_file(command.program);
    const std::regex last_line(R"re((\n|& "%_prog%" +)"%dp0%\\([^"%]+)" +%\*\s*$)re");
    std::smatch found;
    if (!std::regex_search(text, found, last_line)) return command;
    const std::filesystem::path folder = command.program.parent_path();
    Command direct = command;
    direct.program = (folder / found.str(2)).lexically_normal();
    if (found.str(1) == "\n") return direct;

    const auto node = status_of(folder / "node.exe") ? std::optional(folder / "node.exe") : find_program("node");
    if (!node || !contains(text, R"(SET "_prog=node")")) return command;
    direct.arguments.insert(direct.arguments.begin(), direct.program.string());
    direct.program = *node;
    return direct;
}

std::filesystem::path command_interpreter() {
    std::wstring folder(MAX_PATH, L'\0');
    folder.resize(GetSystemDirectoryW(folder.data(), MAX_PATH));
    return std::filesystem::path(folder) / "cmd.exe";
}

std::string command_line_of(const Command& command) {
    const bool is_batch = is_batch_file(command.program);
    std::string line = quoted_argument(command.program.string(), is_batch);
    for (const std::string& word : command.arguments) line.append(" ").append(quoted_argument(word, is_batch));
    if (is_batch && line.find_first_of("\r\n") != std::string::npos)
        throw InvalidInput(command.program.string() + " is a batch file, and cannot get an argument of several lines");
    return line;
}

// Names are compared without regard to case, and Windows wants them in that order.
std::wstring environment_block(const std::map<std::string, std::string>& changes) {
    const auto is_before = [](const std::wstring& one, const std::wstring& other) {
        return CompareStringOrdinal(one.c_str(), -1, other.c_str(), -1, TRUE) == CSTR_LESS_THAN;
    };
    std::map<std::wstring, std::wstring, decltype(is_before)> variables(is_before);
    const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> own(GetEnvironmentStringsW(),
                                                                           FreeEnvironmentStringsW);
    for (std::wstring_view entry = own.get(); !entry.empty(); entry = entry.data() + entry.size() + 1) {
        const std::size_t sign = entry.find(L'=', 1);  // The name for a drive's current folder begins with one.
        variables.emplace(entry.substr(0, sign), entry.substr(sign + 1));
    }
    for (const auto& [name, value] : changes) {
        variables.erase(from_utf8(name));
        if (!value.empty()) variables.emplace(from_utf8(name), from_utf8(value));
    }
    std::wstring block;
    for (const auto& [name, value] : variables) block.append(name).append(L"=").append(value).push_back(L'\0');
    return block + L'\0';
}

SharedHandle create_process(const Command& command, DWORD flags, STARTUPINFOW& startup) {
    std::filesystem::path program = command.program;
    std::string line = command_line_of(command);
    std::map<std::string, std::string> variables = command.variables;
    if (is_batch_file(program)) {
        // cmd.exe expands %NAME% even in quotes, but not in the value of a variable that it has expanded.
        variables["REPRISE_BATCH_COMMAND"] = line;
        line = R"(cmd.exe /d /e:on /v:off /s /c "%REPRISE_BATCH_COMMAND%")";
        program = command_interpreter();
    }
    PROCESS_INFORMATION child{};
    if (!CreateProcessW(program.c_str(), from_utf8(line).data(), nullptr, nullptr, TRUE,
                        flags | CREATE_UNICODE_ENVIRONMENT, environment_block(variables).data(), nullptr, &startup,
                        &child))
        throw_last_error("cannot run ", command.program);
    CloseHandle(child.hThread);
    return {child.hProcess, CloseHandle};
}

// The console sends each event to the child too.
BOOL WINAPI leave_to_child(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

}  // namespace

System this_system() { return System::windows; }

Command own_command(std::size_t count) {
    constexpr DWORD kLongestPath = 32768;
    std::wstring program(kLongestPath, L'\0');
    program.resize(GetModuleFileNameW(nullptr, program.data(), kLongestPath));
    return {.program = program, .arguments = std::vector<std::string>(__argv + 1, __argv + __argc - count)};
}

// Unlike cmd.exe, this does not look in the current folder, which may be somebody else's project.
std::optional<std::filesystem::path> find_program(const std::string& name) {
    for (std::string folder : split(environment("PATH"), ';')) {
        std::erase(folder, '"');
        for (const char* extension : {".com", ".exe", ".bat", ".cmd"}) {
            std::filesystem::path file = std::filesystem::path(folder) / (name + extension);
            std::error_code ignored;
            if (std::filesystem::is_regular_file(file, ignored)) return file.make_preferred();
        }
    }
    return std::nullopt;
}

int run_in_foreground(const Command& command) {
    STARTUPINFOW startup{.cb = sizeof startup,
                         .dwFlags = STARTF_USESTDHANDLES,
                         .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                         .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                         .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    SetDllDirectoryW(nullptr);  // The child would inherit the search order that prepare_process() has set.
    const SharedHandle child = create_process(without_npm_shim(command), CREATE_DEFAULT_ERROR_MODE, startup);
    SetDllDirectoryW(L"");
    SetConsoleCtrlHandler(leave_to_child, TRUE);
    WaitForSingleObject(child.get(), INFINITE);
    SetConsoleCtrlHandler(leave_to_child, FALSE);
    DWORD status = 1;
    GetExitCodeProcess(child.get(), &status);
    return static_cast<int>(status);
}

// The child gets a console of its own, without a window. It inherits only two handles, or it would keep a pipe open
// from which somebody reads this process's output.
std::function<bool()> start_in_background(const Command& command, const std::filesystem::path& log) {
    const SharedHandle input = open_shared("NUL", OPEN_EXISTING, true);
    const SharedHandle output = open_shared(log, CREATE_ALWAYS, true);
    std::array<HANDLE, 2> inherited = {input.get(), output.get()};
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
    std::vector<char> room(size);
    auto* attributes = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(room.data());
    if (!InitializeProcThreadAttributeList(attributes, 1, 0, &size)) throw_last_error("cannot run ", command.program);
    const std::shared_ptr<_PROC_THREAD_ATTRIBUTE_LIST> owner(attributes, DeleteProcThreadAttributeList);
    UpdateProcThreadAttribute(attributes, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited.data(), sizeof inherited,
                              nullptr, nullptr);
    STARTUPINFOEXW startup{.StartupInfo = {.cb = sizeof startup,
                                           .dwFlags = STARTF_USESTDHANDLES,
                                           .hStdInput = input.get(),
                                           .hStdOutput = output.get(),
                                           .hStdError = output.get()},
                           .lpAttributeList = attributes};
    return [child = create_process(command, CREATE_NO_WINDOW | EXTENDED_STARTUPINFO_PRESENT, startup.StartupInfo)] {
        return WaitForSingleObject(child.get(), 0) != WAIT_TIMEOUT;
    };
}

FileLock wait_for_lock(const std::filesystem::path& path, Sharing sharing) {
    SharedHandle file = open_shared(path, OPEN_ALWAYS, false);
    OVERLAPPED place{};
    place.OffsetHigh = MAXLONG;  // It is the byte that try_to_lock() takes.
    if (!LockFileEx(file.get(), sharing == Sharing::shared ? 0 : LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &place))
        throw_last_error("cannot lock ", path);
    return file;
}

}  // namespace reprise::os

#endif
