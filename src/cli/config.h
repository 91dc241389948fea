#pragma once

#include <optional>
#include <vector>

#include "api/settings.h"
#include "base/errors.h"
#include "cli/logging.h"
#include "serving/settings.h"

namespace reprise::cli {

// Where the models of a catalog are described.
struct CatalogSources {
    std::filesystem::path preset;
    std::filesystem::path folder;
};

// As on the command line, where a backslash may begin an escape.
struct TypedTexts {
    bool have_escapes = true;
    std::vector<std::string> stops;
    std::optional<std::vector<std::string>> sequence_breakers;
};

// The machine that `reprise plan` plans for instead of this one. Sizes are in bytes.
struct ImaginedMachine {
    std::vector<std::size_t> gpus;
    std::optional<std::size_t> unified;

    bool is_given() const { return !gpus.empty() || unified; }
};

struct Config {
    serving::Settings model;
    // With a preset or a folder of models: each one's settings. Its first alias is its name.
    std::optional<std::vector<serving::Settings>> catalog;
    int max_models = 4;  // Loaded at once. Zero: no limit.
    bool loads_on_demand = true;
    std::vector<std::string> rpc_servers;  // The engine has one set of devices for all models.
    std::optional<bool> uses_kernels;      // Nothing: where they are faster than ggml's.
    api::Settings server;
    LogSettings log;
    bool logs_text = false;  // Of conversations.
    CatalogSources sources;
    TypedTexts typed;
    bool has_foreign_draft_model = false;  // A flag says that it is for a drafter which reprise lacks.
    ImaginedMachine imagined;
};

// Nothing names a model, and none has been downloaded.
class NoModel : public InvalidInput {
public:
    using InvalidInput::InvalidInput;
};

// Also reads the environment and the preset. A word that belongs to no flag names the model. Throws InvalidInput, which
// names the flag, variable or key. Exits after --help and its like.
Config read_command_line(int argc, const char* const* argv);
// The same for what follows `reprise`, so argv[0] is "doctor", "plan" or "tune". It need name no model, and no preset
// is read.
Config read_model_command(int argc, const char* const* argv);

}  // namespace reprise::cli
