#include "cli/arguments.h"

#include <fmt/ranges.h>

#include <argparse/argparse.hpp>

#include "base/gguf_name.h"
#include "cli/suggestion.h"
#include "cli/values.h"

namespace reprise::cli {
namespace {

using Words = std::span<const char* const>;

// argparse takes any word with a leading dash for a flag, so values get a prefix byte that no argument can contain.
constexpr char kValueMark = '\0';

bool is_number(std::string_view word) {
    return word.find_first_not_of("-.0123456789e") == std::string_view::npos && word != "-e";
}

// In `-fa model.gguf`, the flag has no value.
bool looks_like_a_model(std::string_view word) {
    return word.find_first_of("/:") != std::string_view::npos || word.ends_with(kGgufEnding);
}

// Two words, as in "START END", become one value.
std::string take_value(std::span<const Option> table, const Option& option, Text flag, Words& rest) {
    const bool is_next_a_flag = rest.empty() || (*rest.front() == '-' && std::string_view(rest.front()) != "-1");
    if (option.may_stand_alone() && (is_next_a_flag || looks_like_a_model(rest.front()))) return "on";
    // llama-server used to take "FILE SCALE".
    const bool has_old_scale = contains(option.value, ":SCALE") && rest.size() > 1 && is_number(rest[1]);
    const std::size_t size = contains(option.value, " ") || has_old_scale ? 2 : 1;
    const auto is_flag = [&](std::string_view word) { return word.starts_with('-') && look_up(table, word); };
    if (rest.size() < size || std::ranges::any_of(rest.first(size), is_flag)) {
        throw InvalidInput(fmt::format("{}: must be followed by {}", flag, option.value));
    }
    return fmt::to_string(fmt::join(std::exchange(rest, rest.subspan(size)).first(size), " "));
}

// Rewrites llama-server's flag syntax as argparse's, and sets the operands aside.
std::vector<std::string> respelled(std::span<const Option> table, Words rest, std::string_view help_command,
                                   std::vector<std::string>& operands) {
    std::vector<std::string> words = {"reprise"};
    while (!rest.empty()) {
        const std::string word = std::exchange(rest, rest.subspan(1)).front();
        if (!word.starts_with('-')) {
            operands.push_back(word);
            continue;
        }
        std::string flag = word.substr(0, word.find('='));
        if (flag.starts_with("--")) std::ranges::replace(flag, '_', '-');
        const Option* option = look_up(table, flag).value_or(Spelling()).option;
        // argparse would read an unknown -nc as -n -c. What follows an equals sign may be a secret.
        if (option == nullptr) {
            throw InvalidInput(fmt::format("unknown flag {}{}", flag,
                                           suggesting(closest_flag(table, flag), fmt::format("see {}", help_command))));
        }
        words.push_back(flag);
        const bool has_own_value = flag.size() < word.size();
        if (option->value.empty()) {
            if (has_own_value) throw InvalidInput(fmt::format("{}: takes no value", flag));
        } else {
            words.push_back(kValueMark +
                            (has_own_value ? word.substr(flag.size() + 1) : take_value(table, *option, flag, rest)));
        }
    }
    return words;
}

void declare(argparse::ArgumentParser& parser, const Option& option, Uses& uses) {
    const auto add = [&](Text flag, const char* state) {
        argparse::Argument& argument = parser.add_argument(flag).help(option.help).append();
        if (option.value.empty()) {
            argument.flag().action([&, flag, state](Text /*unused*/) { uses.push_back({&option, state, flag}); });
        } else {
            argument.metavar(option.value).action([&, flag](Text value) {
                uses.push_back({&option, value.substr(1), flag});
            });
        }
    };
    for (const std::string& flag : flags_in(option.names)) add(flag, "on");
    for (const std::string& flag : flags_in(option.opposites)) add(flag, "off");
}

}  // namespace

Arguments read_arguments(std::span<const Option> table, int argc, const char* const* argv,
                         std::string_view help_command) {
    Arguments given;
    argparse::ArgumentParser parser("reprise", "", argparse::default_arguments::none);
    for (const Option& option : table) declare(parser, option, given.flags);
    const std::vector<std::string> words = respelled(table, {argv + 1, argv + argc}, help_command, given.operands);
    try {
        parser.parse_args(words);
    } catch (const std::exception& error) {
        throw InvalidInput(fmt::format("{} (see {})", error.what(), help_command));
    }
    return given;
}

std::string closest_flag(std::span<const Option> table, std::string_view word) {
    std::vector<std::string> flags;
    for (const Option& option : table) {
        if (option.standing != Standing::refused)
            std::ranges::move(flags_in(option.names + " " + option.opposites), std::back_inserter(flags));
    }
    // These are other servers' words for --ctx-size.
    const std::vector<std::string> foreign = {"context-size", "context-length", "num-ctx", "max-model-len"};
    if (!look_up(table, "--ctx-size")) return closest(word, flags);
    flags.insert(flags.end(), foreign.begin(), foreign.end());
    const std::string meant = closest(word, flags);
    return std::ranges::count(foreign, meant) > 0 ? "--ctx-size" : meant;
}

Option json_switch() {
    return {.names = "--json", .apply = [](Config& /*unused*/, Text /*unused*/) {}};
}

}  // namespace reprise::cli
