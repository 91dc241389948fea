#include <fmt/ranges.h>

#include "cli/arguments.h"
#include "cli/catalog.h"
#include "cli/model_operand.h"
#include "cli/values.h"
#include "hub/hub.h"

namespace reprise::cli {
namespace {

// Moves the server's own uses out of `uses`.
Uses take_server_uses(Uses& uses) {
    const auto is_for_server = [](const Use& use) { return use.option->is_for_server; };
    Uses taken;
    std::ranges::copy_if(uses, std::back_inserter(taken), is_for_server);
    std::erase_if(uses, is_for_server);
    return taken;
}

bool says_where_the_model_is(const Use& use) {
    return among(flags_in(use.option->names).front(), {"-m", "-hf", "-mu"});
}

// The server's own options are applied. The others are left for each model.
struct Given {
    Config server;
    Uses variables;
    Uses flags;
    std::optional<std::string> model;  // The operand.
};

std::optional<std::string> model_among(const Arguments& arguments) {
    const std::vector<std::string>& words = arguments.operands;
    if (words.empty()) return std::nullopt;
    if (const auto flag = std::ranges::find_if(arguments.flags, says_where_the_model_is); flag != arguments.flags.end())
        throw InvalidInput(fmt::format("'{}' belongs to no flag, and {} names the model", words[0], flag->origin));
    if (words.size() > 1) {
        throw InvalidInput(
            fmt::format("'{}' and '{}' belong to no flag, and only one can be the model", words[0], words[1]));
    }
    return words.front();
}

Given read_given(int argc, const char* const* argv) {
    const Arguments arguments = read_arguments(options(), argc, argv, "--help-all");
    Given given;
    given.flags = arguments.flags;
    given.variables = read_environment(given.flags);
    apply_uses(overlaid(take_server_uses(given.variables), take_server_uses(given.flags)), given.server);
    if (given.server.imagined.is_given() && std::string_view(argv[0]) != "plan")
        throw InvalidInput("--gpu-memory and --unified-memory are only for `reprise plan`");
    given.model = model_among(arguments);
    if (given.model) {
        std::erase_if(given.variables, [](const Use& use) {
            return says_where_the_model_is(use) || flags_in(use.option->names).front() == "-hff";
        });
    }
    return given;
}

Config with_one_model(const Given& given) {
    Config config = with_model(given.server, overlaid(given.variables, given.flags));
    if (given.model) take_model_operand(*given.model, config);
    return config;
}

}  // namespace

Config read_model_command(int argc, const char* const* argv) { return with_one_model(read_given(argc, argv)); }

Config read_command_line(int argc, const char* const* argv) {
    const Given given = read_given(argc, argv);
    Config config = with_one_model(given);
    const bool has_catalog = !config.sources.preset.empty() || !config.sources.folder.empty();
    if (names_a_model(config.model)) {
        if (has_catalog)
            config.log.notices.emplace_back("one model is named, so --models-preset and --models-dir are not read");
    } else if (has_catalog || !hub::cached_models().empty()) {
        config.catalog = read_catalog(given.server, given.variables, given.flags, config.log.notices);
    } else {
        throw NoModel("no model: name a GGUF file or a repository, or several with --models-preset (see --help)");
    }
    return config;
}

}  // namespace reprise::cli
