#include "cli/launch/script.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/process.h"
#include "base/text.h"

namespace reprise::cli::launch {
namespace {

struct Shell {
    std::string (*quoted)(const std::string&);
    std::string_view set;
    std::string_view unset;
    std::string_view demand_key;
    std::string_view first_key;
    std::string_view whole;
};

std::string for_sh(const std::string& word) {
    const auto is_plain = [](char c) { return is_letter_or_digit(c) || contains("+,-./:=@_", {&c, 1}); };
    if (!word.empty() && !word.starts_with('=') && std::ranges::all_of(word, is_plain)) return word;
    std::string text = "'";
    for (const char c : word) text += c == '\'' ? std::string_view(R"('\'')") : std::string_view(&c, 1);
    return text + '\'';
}

// PowerShell takes typographic quotation marks for plain ones. Each stands for itself when it is doubled.
std::string for_powershell(const std::string& word) {
    std::string text;
    for (const char c : word) {
        text += c;
        for (const std::string_view mark : {"'", "\u2018", "\u2019", "\u201a", "\u201b"}) {
            if (text.ends_with(mark)) text += mark;
        }
    }
    return '\'' + text + '\'';
}

// The parentheses keep the variables out of the user's shell.
constexpr Shell kSh{for_sh,
                    "export {}={}\n",
                    "unset {}\n",
                    ": \"${LLAMA_API_KEY:?must hold the key of the server}\"\n",
                    R"("${LLAMA_API_KEY%%,*}")",
                    "(\n{})\n"};
constexpr Shell kPowerShell{
    for_powershell, "$env:{} = {}\n", "$env:{} = $null\n", "", "($env:LLAMA_API_KEY -split ',')[0]", "{}"};

std::string files_as_comments(const SetUp& set_up) {
    std::string text;
    for (const auto& [path, content] : set_up.files) {
        text += fmt::format("# {:?} now holds:\n", path.generic_string());
        for (const std::string& line : split(content, '\n')) text += fmt::format("#   {}\n", line);
    }
    return text;
}

}  // namespace

std::string as_script(std::string_view program, const SetUp& set_up, bool needs_key) {
    const Shell& shell = os::this_system() == os::System::windows ? kPowerShell : kSh;
    std::string text(needs_key ? shell.demand_key : "");
    text += fmt::format(fmt::runtime(shell.set), set_up.key_variable,
                        needs_key ? std::string(shell.first_key) : shell.quoted(kAnyKey));
    for (const auto& [name, value] : set_up.variables)
        text += fmt::format(fmt::runtime(value.empty() ? shell.unset : shell.set), name, shell.quoted(value));
    text += program;
    for (const std::string& word : set_up.arguments) text += ' ' + shell.quoted(word);
    return files_as_comments(set_up) + fmt::format(fmt::runtime(shell.whole), text + '\n');
}

}  // namespace reprise::cli::launch
