// The table of options, which yields flags, environment variables, preset keys, --help and the manual.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cli/config.h"

namespace reprise::cli {

enum class Standing : std::uint8_t { implemented, needless, ignored, refused };

struct Option {
    std::string names;  // Flags, then environment variables, separated by spaces.
    std::string value;  // Its name in the help: empty for a switch, in [brackets] if "on" may be left out.
    std::string help;   // Or the reason why the option is ignored or refused.
    // A switch gets "on" or "off". Throws InvalidInput, which says what is wrong with the value.
    std::function<void(Config&, const std::string&)> apply;
    bool accumulates = false;  // Otherwise only the last use counts.
    std::string opposites;     // The flags that turn a switch off.
    Standing standing = Standing::implemented;
    std::string_view topic;      // Its heading in the help.
    bool is_for_server = false;  // It applies to the whole server, so a model's preset cannot set it.
    bool shapes_load = true;     // Models that differ in it cannot share one load.

    bool may_stand_alone() const {
        return value.empty() || (value.starts_with('[') && value.find(']') == value.size() - 1);
    }
};

Option toggle(std::string names, std::string opposites, std::string help, std::function<void(Config&, bool)> apply);
// An option whose job reprise does by itself. It is accepted with a notice.
Option needless(std::string names, std::string value, std::string reason, std::string opposites = "");
// An option for a convenience or a speed-up that reprise lacks. It is accepted with a notice, unless it is turned off.
Option ignored(std::string names, std::string value, std::string reason, std::string opposites = "");
// An option without which answers would differ, so it fails the start. A switch does so only when it is turned on.
Option refused(std::string names, std::string value, std::string reason, std::string opposites = "");
// A switch that prints a text, and exits.
Option printing(std::string names, std::string what, std::string (*text)());

std::vector<Option> download_options();
std::vector<Option> cache_options();
std::vector<Option> server_options();
std::vector<Option> task_options();
std::vector<Option> reply_options();
std::vector<Option> sampling_options();
std::vector<Option> catalog_options();
std::vector<Option> log_options();
std::vector<Option> help_options();

// Every option, in the order of the help.
const std::vector<Option>& options();

// Each part of `Option::names` or `Option::opposites`.
std::vector<std::string> flags_in(std::string_view names);
std::vector<std::string> variables_in(std::string_view names);

// Expands escapes in the texts. Call it after the last option, since --escape may follow them.
void settle_typed_texts(Config& config);
// Drops a draft model that only a drafter which reprise lacks could use. Call it after the last option.
void settle_draft_model(Config& config);

}  // namespace reprise::cli
