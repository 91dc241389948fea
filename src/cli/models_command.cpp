#include "cli/models_command.h"

#include <fmt/ostream.h>
#include <spdlog/spdlog.h>

#include "base/units.h"
#include "chat/json.h"
#include "cli/arguments.h"
#include "cli/table.h"
#include "cli/values.h"
#include "hub/local_models.h"

namespace reprise::cli {
namespace {

constexpr const char* kModelsHelp = R"(Usage: reprise models [--json]

Lists the GGUF models in the folders of Hugging Face, llama.cpp, LM Studio and Ollama.
`reprise NAME` serves one of them where it lies.

  --json    print the list for a program, with paths and sizes in bytes
)";

void print_models_as_json(const hub::LocalModels& models, std::ostream& out) {
    Json entries = Json::array();
    for (const hub::LocalModel& model : models.all()) {
        entries.push_back({{"name", model.name},
                           {"source", model.source},
                           {"bytes", model.bytes},
                           {"path", model.weights.string()},
                           {"projector", model.projector.empty() ? Json() : Json(model.projector.string())}});
    }
    fmt::print(out, "{}\n", to_text(entries));
}

void print_models(const hub::LocalModels& models, std::ostream& out) {
    if (models.all().empty()) {
        out << "There is no model in the folders of Hugging Face, llama.cpp, LM Studio or Ollama.\n"
               "To download and serve one: reprise ggml-org/gemma-3-4b-it-GGUF:Q4_K_M\n";
        return;
    }
    std::vector<TableRow> rows;
    for (const hub::LocalModel& model : models.all())
        rows.push_back({as_typed(model.name), describe_size(model.bytes), std::string(model.source)});
    print_table(out, {{"NAME"}, {"SIZE", true}, {"FROM"}}, rows);
    out << "\nTo serve one: reprise NAME\n";
}

}  // namespace

void run_models(int argc, const char* const* argv, std::ostream& out) {
    const std::vector<Option> own = {printing("-h --help", "", [] { return std::string(kModelsHelp); }), json_switch()};
    const Arguments given = read_arguments(own, argc, argv, "reprise models --help");
    Config unused;
    apply_uses(given.flags, unused);
    if (!given.operands.empty())
        throw InvalidInput(fmt::format("'{}' belongs to no flag (see reprise models --help)", given.operands.front()));

    const hub::LocalModels models = hub::LocalModels::survey();
    for (const std::string& problem : models.problems()) spdlog::warn("{}", problem);
    if (last_use(given.flags, "--json") != nullptr) {
        print_models_as_json(models, out);
    } else {
        print_models(models, out);
    }
}

}  // namespace reprise::cli
