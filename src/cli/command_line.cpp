#include <fmt/ranges.h>

#include <argparse/argparse.hpp>

#include "cli/cache_invocation.h"
#include "cli/catalog.h"
#include "cli/uses.h"
#include "cli/values.h"
#include "hub/hub.h"

namespace reprise::cli {
namespace {

using Words = std::span<const char* const>;

// argparse takes any word with a leading dash for a flag, so values get a prefix byte that no argument can contain.
constexpr char kValueMark = '\0';

bool is_number(std::string_view word) {
    return word.find_first_not_of("-.0123456789e") == std::string_view::npos && word != "-e";
}

// Two words, as in "START END", become one value.
std::string take_value(std::span<const Option> table, const Option& option, Text flag, Words& rest) {
    const bool is_next_a_flag = rest.empty() || (*rest.front() == '-' && std::string_view(rest.front()) != "-1");
    if (option.may_stand_alone() && is_next_a_flag) return "on";
    // llama-server used to take "FILE SCALE".
    const bool has_old_scale = contains(option.value, ":SCALE") && rest.size() > 1 && is_number(rest[1]);
    const std::size_t size = contains(option.value, " ") || has_old_scale ? 2 : 1;
    const auto is_flag = [&](std::string_view word) { return word.starts_with('-') && look_up(table, word); };
    if (rest.size() < size || std::ranges::any_of(rest.first(size), is_flag)) {
        throw InvalidInput(fmt::format("{}: must be followed by {}", flag, option.value));
    }
    return fmt::to_string(fmt::join(std::exchange(rest, rest.subspan(size)).first(size), " "));
}

// Rewrites llama-server's flag syntax as argparse's.
std::vector<std::string> respelled(std::span<const Option> table, Words rest) {
    std::vector<std::string> words = {"reprise"};
    while (!rest.empty()) {
        const std::string word = std::exchange(rest, rest.subspan(1)).front();
        std::string flag = word.substr(0, word.find('='));
        if (flag.starts_with("--")) std::ranges::replace(flag, '_', '-');
        const Option* option = flag.starts_with('-') ? look_up(table, flag).value_or(Spelling()).option : nullptr;
        // argparse would read an unknown -nc as -n -c. What follows an equals sign may be a secret.
        if (option == nullptr && flag.starts_with('-') && !among(flag, {"-h", "--help"})) {
            throw InvalidInput(fmt::format("unknown flag {} (see --help)", flag));
        }
        words.push_back(flag);
        if (option == nullptr) continue;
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

// In the order of the command line.
Uses parse(argparse::ArgumentParser& parser, std::span<const Option> table, int argc, const char* const* argv) {
    Uses uses;
    for (const Option& option : table) declare(parser, option, uses);
    const std::vector<std::string> words = respelled(table, {argv + 1, argv + argc});
    try {
        const std::vector<std::string> strays = parser.parse_known_args(words);
        if (!strays.empty()) throw InvalidInput(fmt::format("'{}' belongs to no flag", strays.front()));
    } catch (const std::exception& error) {
        throw InvalidInput(fmt::format("{} (see --help)", error.what()));
    }
    return uses;
}

// Moves the server's own uses out of `uses`.
Uses take_server_uses(Uses& uses) {
    const auto is_for_server = [](const Use& use) { return use.option->is_for_server; };
    Uses taken;
    std::ranges::copy_if(uses, std::back_inserter(taken), is_for_server);
    std::erase_if(uses, is_for_server);
    return taken;
}

// The server's own options are applied. The others are left for each model.
struct Given {
    Config server;
    Uses variables;
    Uses flags;
};

Given read_given(int argc, const char* const* argv) {
    argparse::ArgumentParser parser("reprise", "", argparse::default_arguments::none);
    Given given;
    given.flags = parse(parser, options(), argc, argv);
    given.variables = read_environment(given.flags);
    apply_uses(overlaid(take_server_uses(given.variables), take_server_uses(given.flags)), given.server);
    if (given.server.imagined.is_given() && std::string_view(argv[0]) != "plan")
        throw InvalidInput("--gpu-memory and --unified-memory are only for `reprise plan`");
    return given;
}

}  // namespace

Config read_model_command(int argc, const char* const* argv) {
    const auto [server, variables, flags] = read_given(argc, argv);
    return with_model(server, overlaid(variables, flags));
}

Config read_command_line(int argc, const char* const* argv) {
    const auto [server, variables, flags] = read_given(argc, argv);
    Config config = with_model(server, overlaid(variables, flags));
    const bool has_catalog = !config.sources.preset.empty() || !config.sources.folder.empty();
    if (names_a_model(config.model)) {
        if (has_catalog)
            config.log.notices.emplace_back("one model is named, so --models-preset and --models-dir are not read");
    } else if (has_catalog || !hub::cached_models().empty()) {
        config.catalog = read_catalog(server, variables, flags, config.log.notices);
    } else {
        throw InvalidInput("no model: give one with -m FILE, or several with --models-preset (see --help)");
    }
    return config;
}

CacheInvocation read_cache_command(int argc, const char* const* argv) {
    const auto& actions = cache_commands();
    std::vector<std::string> lines;
    lines.reserve(actions.size());
    for (const CacheCommand& action : actions) lines.push_back(fmt::format("{}: {}", action.name, action.help));
    argparse::ArgumentParser parser("reprise cache", "", argparse::default_arguments::help);
    parser.add_description("Looks after what is stored on disk.");
    parser.add_argument("ACTION").help(fmt::format("{}", fmt::join(lines, "\n")));

    std::vector<Option> own = options();
    std::erase_if(
        own, [](const Option& option) { return !among(flags_in(option.names)[0], {"--cache-dir", "--cache-disk"}); });
    Config config;
    apply_uses(parse(parser, own, argc, argv), config);
    const std::string name = parser.get("ACTION");
    for (const CacheCommand& action : actions) {
        if (action.name == name) return {.action = action, .settings = config.model.cache};
    }
    throw InvalidInput(fmt::format("unknown action '{}' (see reprise cache --help)", name));
}

}  // namespace reprise::cli
