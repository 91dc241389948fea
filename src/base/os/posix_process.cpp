#ifndef _WIN32

#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#include <mach-o/dyld.h>
#endif

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <fstream>
#include <system_error>
#include <thread>
#include <tuple>

namespace reprise::os {
namespace {

std::vector<std::string> changed_environment(const std::map<std::string, std::string>& changes) {
#ifdef __APPLE__
    char* const* entry = *_NSGetEnviron();
#else
    char* const* entry = environ;
#endif
    std::vector<std::string> entries;
    for (; *entry != nullptr; ++entry) {
        const std::string text = *entry;
        if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
    }
    for (const auto& [name, value] : changes) {
        if (!value.empty()) entries.emplace_back(name).append("=").append(value);
    }
    return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& texts) {
    std::vector<char*> pointers;
    pointers.reserve(texts.size() + 1);
    for (std::string& text : texts) pointers.push_back(text.data());
    pointers.push_back(nullptr);
    return pointers;
}

// With a log, the child gets a session of its own. It starts with no signal blocked.
pid_t spawn(const Command& command, const std::filesystem::path& log) {
    std::vector<std::string> words = command.arguments;
    words.insert(words.begin(), command.program.string());
    std::vector<std::string> variables = changed_environment(command.variables);

    posix_spawn_file_actions_t files{};
    posix_spawn_file_actions_init(&files);
    if (!log.empty()) {
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND,
                                         S_IRUSR | S_IWUSR);
        posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    }
    posix_spawnattr_t attributes{};
    posix_spawnattr_init(&attributes);
    sigset_t none{};
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             log.empty() ? POSIX_SPAWN_SETSIGMASK : POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
    pid_t child = 0;
    const int cause = posix_spawn(&child, command.program.c_str(), &files, &attributes, null_terminated(words).data(),
                                  null_terminated(variables).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (cause != 0) throw std::system_error(cause, std::generic_category(), "cannot run " + command.program.string());
    return child;
}

std::atomic<pid_t> foreground_child = 0;

// The terminal sends the other signals to the child too.
void relay_signal(int signal) {
    if (foreground_child > 0 && (signal == SIGTERM || signal == SIGHUP)) kill(foreground_child, signal);
}

// Catches the signals that are meant for a child. They stay blocked until it is known.
class SignalRelay {
public:
    SignalRelay() {
        struct sigaction action{};
        action.sa_handler = relay_signal;
        sigemptyset(&action.sa_mask);
        for (const int signal : {SIGINT, SIGQUIT, SIGTSTP, SIGTERM, SIGHUP}) sigaddset(&action.sa_mask, signal);
        pthread_sigmask(SIG_BLOCK, &action.sa_mask, &mask_);
        for (int signal = 1; signal < NSIG; ++signal) {
            if (sigismember(&action.sa_mask, signal) != 1) continue;
            sigaction(signal, nullptr, &actions_[signal]);
            // A signal that is ignored, as under nohup, stays so for the child.
            if (actions_[signal].sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
        }
    }
    SignalRelay(const SignalRelay&) = delete;
    SignalRelay& operator=(const SignalRelay&) = delete;

    ~SignalRelay() {
        relay_to(0);
        for (const auto& [signal, action] : actions_) sigaction(signal, &action, nullptr);
    }

    void relay_to(pid_t child) const {
        foreground_child = child;
        pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
    }

private:
    sigset_t mask_{};
    std::map<int, struct sigaction> actions_;
};

}  // namespace

#ifdef __APPLE__

System this_system() { return System::macos; }

Command own_command(std::size_t count) {
    std::array<char, PATH_MAX> program{};
    std::uint32_t size = program.size();
    _NSGetExecutablePath(program.data(), &size);
    char* const* words = *_NSGetArgv();
    return {.program = program.data(), .arguments = std::vector<std::string>(words + 1, words + *_NSGetArgc() - count)};
}

#else

System this_system() { return System::gnu_linux; }

// An installed reprise is started through its own loader, whose arguments only the kernel still knows.
Command own_command(std::size_t count) {
    Command command{.program = std::filesystem::read_symlink("/proc/self/exe")};
    std::ifstream words("/proc/self/cmdline");
    std::string word;
    std::getline(words, word, '\0');
    while (std::getline(words, word, '\0')) command.arguments.push_back(word);
    command.arguments.resize(command.arguments.size() - count);
    return command;
}

#endif

std::optional<std::filesystem::path> find_program(const std::string& name) {
    for (const std::string& folder : split(environment("PATH"), ':')) {
        std::filesystem::path file = std::filesystem::path(folder) / name;
        std::error_code ignored;
        if (std::filesystem::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0) return file;
    }
    return std::nullopt;
}

int run_in_foreground(const Command& command) {
    std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the exit status would be lost.
    const SignalRelay relay;
    const pid_t child = spawn(command, {});
    relay.relay_to(child);
    for (int status = 0;;) {
        if (waitpid(child, &status, WUNTRACED) < 0) {
            if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "waitpid");
        } else if (WIFSTOPPED(status)) {
            // The shell takes the terminal back only when this process stops too.
            std::ignore = std::raise(SIGSTOP);
            kill(child, SIGCONT);
        } else {
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        }
    }
}

std::function<bool()> start_in_background(const Command& command, const std::filesystem::path& log) {
    return [child = spawn(command, log)] { return waitpid(child, nullptr, WNOHANG) != 0; };
}

// The signal has no handler before catch_stop_signals() and after the first one, and would end the process at once.
void send_stop_signal_to_self() {
    struct sigaction action{};
    while (sigaction(SIGTERM, nullptr, &action) == 0 && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN))
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    kill(getpid(), SIGTERM);
}

FileLock wait_for_lock(const std::filesystem::path& path, Sharing sharing) {
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) throw std::system_error(errno, std::generic_category(), path.string());
    FileLock lock(new int(file), [](const int* held) { close(*std::unique_ptr<const int>(held)); });
    while (flock(file, sharing == Sharing::shared ? LOCK_SH : LOCK_EX) != 0) {
        if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "cannot lock " + path.string());
    }
    return lock;
}

}  // namespace reprise::os

#endif
