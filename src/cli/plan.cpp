#include "cli/plan.h"

#include "base/errors.h"
#include "cli/catalog.h"
#include "cli/report.h"
#include "engine/devices.h"
#include "engine/imagined_gpus.h"
#include "engine/rpc.h"
#include "engine/runtime.h"
#include "serving/cache_folder.h"
#include "serving/downloads.h"
#include "serving/kernel_choice.h"
#include "serving/memory/fitting.h"
#include "serving/memory/tuning.h"

namespace reprise::cli {
namespace {

// macOS lets its GPU have two thirds of the memory of a Mac this large or smaller, and three quarters of a larger
// one's.
constexpr std::size_t kSmallMac = std::size_t{32} << 30U;
// The system and other programs are assumed to take this much of unified memory.
constexpr std::size_t kSystemBytes = std::size_t{4} << 30U;

// Returns the RAM that is free on that machine, if it differs from this one's.
std::optional<std::size_t> imagine(const ImaginedMachine& machine, engine::ModelSettings& model) {
    if (!machine.is_given()) return std::nullopt;
    if (model.devices.names || (machine.unified && !machine.gpus.empty()))
        throw InvalidInput("give only one of --gpu-memory, --unified-memory and --device");
    if (!machine.unified) {
        model.devices.names = engine::imagine_gpus(machine.gpus, false);
        return std::nullopt;
    }
    const std::size_t all = *machine.unified;
    model.devices.names = engine::imagine_gpus({all <= kSmallMac ? all / 3 * 2 : all / 4 * 3}, true);
    return all - std::min(all / 2, kSystemBytes);
}

}  // namespace

bool run_plan(const Config& config, std::ostream& out) {
    if (!names_a_model(config.model)) throw InvalidInput("no model: name a GGUF file or a repository");
    engine::add_rpc_servers(config.rpc_servers);
    serving::choose_kernels(config.uses_kernels, config.model);
    serving::Settings settings = serving::with_downloads(config.model, {});
    const std::optional<std::size_t> spare_ram = imagine(config.imagined, settings.model);
    const serving::Fitted fitted = serving::fit(serving::with_remembered_tuning(settings), spare_ram, true);

    print_line(out, "file", settings.model.path.filename().string());
    for (const engine::Device& gpu : engine::gpus_for(settings.model))
        print_line(out, "GPU", fmt::format("{} ({}) has {} MiB free", gpu.name, gpu.description, gpu.free >> 20U));
    const serving::MemoryLayout layout = fitted.layout.value_or(serving::MemoryLayout());
    for (const auto& [label, text] : layout.lines()) print_line(out, label, text);
    print_line(out, "cache",
               fmt::format("{} of RAM for saved state", serving::describe_budget(layout.ram_cache_bytes)));
    for (const std::string& change : fitted.changes) print_line(out, "given up", change);
    print_line(out, "result", fitted.is_short ? "less memory would stay free than --fit-target asks for" : "it fits");
    return !fitted.is_short;
}

}  // namespace reprise::cli
