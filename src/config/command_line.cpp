#include <fmt/ranges.h>

#include <argparse/argparse.hpp>
#include <span>

#include "base/errors.h"
#include "base/text.h"
#include "config/cache_command.h"
#include "config/options.h"

namespace reprise::config {
namespace {

// The library takes an option's names as separate arguments.
argparse::Argument& declare(argparse::ArgumentParser& parser, const std::vector<std::string>& names) {
    if (names.size() == 1) return parser.add_argument(names[0]);
    if (names.size() == 2) return parser.add_argument(names[0], names[1]);
    if (names.size() == 3) return parser.add_argument(names[0], names[1], names[2]);
    if (names.size() == 4) return parser.add_argument(names[0], names[1], names[2], names[3]);
    return parser.add_argument(names[0], names[1], names[2], names[3], names[4]);
}

std::vector<std::string> flags_of(const Option& option) {
    std::vector<std::string> flags = split(option.names, ' ');
    std::erase_if(flags, [](const std::string& name) { return !name.starts_with('-'); });
    return flags;
}

std::vector<Option> with_opposites(std::vector<Option> all) {
    for (const Option& option : std::vector(all)) {
        const auto turn_off = [option](Config& config, const std::string& /*unused*/) { option.apply(config, "off"); };
        if (!option.opposites.empty()) all.push_back({.names = option.opposites, .apply = turn_off});
    }
    return all;
}

void apply(const Option& option, const argparse::ArgumentParser& parser, Config& config) {
    const std::vector<std::string> names = flags_of(option);
    if (!parser.is_used(names[0])) return;
    auto values =
        option.value.empty() ? std::vector<std::string>{"on"} : parser.get<std::vector<std::string>>(names[0]);
    if (!option.accumulates) values.erase(values.begin(), values.end() - 1);
    try {
        for (const std::string& value : values) option.apply(config, value);
    } catch (const InvalidInput& error) {
        throw InvalidInput(fmt::format("{}: {}", fmt::join(names, ", "), error.what()));
    }
}

// Several options may set one thing, and the last must win.
std::vector<Option> in_order_of_use(std::vector<Option> all, std::span<const char* const> words) {
    std::ranges::stable_sort(all, {}, [&](const Option& option) {
        const std::vector<std::string> names = flags_of(option);
        const auto is_use = [&](std::string_view word) {
            return std::ranges::count(names, word.substr(0, word.find('='))) > 0;
        };
        return std::ranges::find_if(words.rbegin(), words.rend(), is_use).base();
    });
    return all;
}

Config read(argparse::ArgumentParser& parser, const std::vector<Option>& all, int argc, const char* const* argv) {
    parser.set_usage_max_line_width(120);
    for (const Option& option : all) {
        argparse::Argument& argument = declare(parser, flags_of(option)).help(option.help).append();
        if (option.value.empty()) {
            argument.flag();
        } else {
            argument.metavar(option.value);
        }
    }
    try {
        parser.parse_args(argc, argv);
    } catch (const std::exception& error) {
        throw InvalidInput(fmt::format("{} (see --help)", error.what()));
    }

    Config config;
    for (const Option& option : in_order_of_use(all, {argv, argv + argc})) apply(option, parser, config);
    return config;
}

}  // namespace

Config read_command_line(int argc, const char* const* argv) {
    argparse::ArgumentParser parser("reprise", "", argparse::default_arguments::help);
    parser.add_description("Serves a local language model, and computes no prompt token twice.");
    parser.add_epilog("`reprise cache list|verify|prune|clear` looks after what is stored on disk.");
    Config config = read(parser, with_opposites(options()), argc, argv);
    read_environment(config);
    if (config.model.model.path.empty() && !config.model.download.names_a_model())
        throw InvalidInput("no model: give one with -m FILE (see --help)");
    return config;
}

CacheCommand read_cache_command(int argc, const char* const* argv) {
    const auto& actions = models::upkeep_actions();
    std::vector<std::string> lines;
    lines.reserve(actions.size());
    for (const models::Upkeep& action : actions) lines.push_back(fmt::format("{}: {}", action.name, action.help));
    argparse::ArgumentParser parser("reprise cache", "", argparse::default_arguments::help);
    parser.add_description("Looks after what is stored on disk.");
    parser.add_argument("ACTION").help(fmt::format("{}", fmt::join(lines, "\n")));

    std::vector<Option> own = options();
    std::erase_if(own, [](const Option& option) {
        return flags_of(option)[0] != "--cache-dir" && flags_of(option)[0] != "--cache-disk";
    });
    const Config config = read(parser, own, argc, argv);
    const std::string name = parser.get("ACTION");
    for (const models::Upkeep& action : actions) {
        if (action.name == name) return {.action = action, .settings = config.model.cache};
    }
    throw InvalidInput(fmt::format("unknown action '{}' (see reprise cache --help)", name));
}

}  // namespace reprise::config
