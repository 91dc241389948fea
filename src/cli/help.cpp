// The options that describe the program, and exit.
#include <fmt/ranges.h>

#include <array>
#include <cstdlib>

#include "cli/options.h"
#include "cli/usage.h"
#include "cli/values.h"
#include "engine/runtime.h"

namespace reprise::cli {
namespace {

constexpr std::string_view kManualOpening = R"(# Options

`reprise --help-markdown` writes this page. It has all of llama-server's flags, and some that llama-server has dropped.
An option is implemented unless it is marked **needless** (reprise does that by itself), **ignored** (reprise lacks
it) or **refused**. The first two give a notice. The last stops the start, unless it is a switch that is turned off.

- A word that belongs to no flag [names the model](command-line.md#naming-a-model).
- A flag comes before a [preset](presets.md)'s key, and that before a variable. An empty variable counts as unset.
- The last use of a flag wins, unless it is said to add up. A long flag may have `_` for `-`, and `=` before its value.
- A value in brackets may be left out, and is then `on`.
- A switch's variable is `on`, `true`, `enabled` or `1`, or their opposite. If the switch has a `--no-` flag,
  `LLAMA_ARG_NO_X` with any value turns `LLAMA_ARG_X` off.
)";

std::vector<std::string> all_flags(const Option& option) { return flags_in(option.names + " " + option.opposites); }

std::string synopsis(const Option& option) {
    return fmt::format("{}{}{}", fmt::join(all_flags(option), ", "), option.value.empty() ? "" : " ", option.value);
}

std::string description(const Option& option, std::string_view emphasis) {
    if (option.standing == Standing::implemented) return option.help;
    constexpr std::array kStandings = {"implemented", "needless", "ignored", "refused"};
    const std::string_view standing = kStandings.at(static_cast<std::size_t>(option.standing));
    return fmt::format("{0}{1}:{0} {2}", emphasis, standing, option.help);
}

std::string all_options() {
    std::string text = usage();
    std::string_view topic;
    for (const Option& option : options()) {
        if (std::exchange(topic, option.topic) != option.topic) text += fmt::format("\n{}:\n", topic);
        text += fmt::format("  {}\n      {}", synopsis(option), description(option, ""));
        for (const std::string& variable : variables_in(option.names)) text += fmt::format(" [{}]", variable);
        text += '\n';
    }
    return text;
}

std::string table_cell(std::string_view text) {
    std::string cell;
    for (const char c : text) {
        if (c == '|') cell += '\\';
        cell += c;
    }
    return cell;
}

std::string manual() {
    std::string text(kManualOpening);
    std::string_view topic;
    for (const Option& option : options()) {
        if (std::exchange(topic, option.topic) != option.topic) {
            text += fmt::format("\n## {}\n\n| flags | variables | meaning |\n|---|---|---|\n", topic);
        }
        text += fmt::format("| `{}` | {} | {} |\n", table_cell(synopsis(option)),
                            fmt::join(variables_in(option.names), " "), table_cell(description(option, "**")));
    }
    return text;
}

std::string completion_script() {
    std::vector<std::string> words = command_names();
    for (const Option& option : options()) {
        if (option.standing != Standing::refused) std::ranges::move(all_flags(option), std::back_inserter(words));
    }
    return fmt::format("complete -o default -W '{}' reprise\n", fmt::join(words, " "));
}

std::string version() { return fmt::format("reprise {} on llama.cpp {}\n", REPRISE_VERSION, engine::version()); }

}  // namespace

Option printing(std::string names, std::string what, std::string (*text)()) {
    const auto print = [text](Config& /*unused*/, Text /*unused*/) {
        fmt::print("{}", text());
        std::exit(0);  // NOLINT(concurrency-mt-unsafe): there is one thread so far
    };
    return {.names = std::move(names), .help = std::move(what), .apply = print};
}

std::vector<Option> help_options() {
    return {
        printing("-h --help --usage", "print the commands, examples and the usual options", short_help),
        printing("--help-all", "print all options", all_options),
        printing("--help-markdown", "print them as a page of the manual", manual),
        printing("--version", "print the versions of reprise and llama.cpp", version),
        printing("--completion-bash", "print a script that has bash complete the commands and flags",
                 completion_script),
    };
}

}  // namespace reprise::cli
