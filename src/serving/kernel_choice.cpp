#include "serving/kernel_choice.h"

#include <spdlog/spdlog.h>

#include <array>

#include "base/mutex.h"
#include "base/os.h"
#include "base/text.h"
#include "engine/kernels.h"
#include "engine/runtime.h"
#include "store/layout.h"

namespace reprise::serving {
namespace {

// The plug-in is loaded once in a process, and reports from whichever thread first meets an operation.
struct ContestRecord {
    Mutex mutex;
    std::filesystem::path file GUARDED_BY(mutex);
    std::vector<std::string> descriptions GUARDED_BY(mutex);
};

ContestRecord& contest_record() {
    static ContestRecord record;
    return record;
}

// The file is read again, since another server may have added to it.
void remember_contest(const std::filesystem::path& file, std::string_view line) {
    const std::string_view subject = line.substr(0, line.find(':') + 1);
    std::string text;
    for (const std::string& other : split(read_text_file(file), '\n')) {
        if (!other.empty() && !other.starts_with(subject)) text += fmt::format("{}\n", other);
    }
    text += fmt::format("{}\n", line);
    os::make_private_folders(file.parent_path());
    os::write_private_file(file, std::array{std::as_bytes(std::span(text))});
}

void on_contest(const char* line) {
    ContestRecord& record = contest_record();
    const Lock lock(record.mutex);
    const std::vector<std::string> words = split(line, ' ');
    const auto figure = [&](std::size_t from_end) { return words[words.size() - from_end]; };
    std::string text = fmt::format("{} {} ggml takes {}% of the kernels' time in decode and {}% in prefill", words[0],
                                   words[1], figure(4), figure(3));
    if (figure(4) != figure(2) || figure(3) != figure(1))
        text += fmt::format("; repacked, {}% and {}%", figure(2), figure(1));
    spdlog::info("{}", record.descriptions.emplace_back(text));
    try {
        if (!record.file.empty()) remember_contest(record.file, line);
    } catch (const std::system_error& error) {
        spdlog::warn("the kernels' timing cannot be kept, so the next start repeats it: {}", error.what());
    }
}

}  // namespace

const char* choose_kernels(std::optional<bool> wants_own, const Settings& settings, bool measures_anew) {
    if (wants_own == false) return "ggml's, as asked";
    if (!engine::load_kernels()) return "ggml's; reprise's are not built, or not for this processor or ggml";
    if (wants_own == true) return "reprise's";

    std::filesystem::path file;
    if (const store::Layout layout(settings.cache.folder);
        !layout.root().empty() && settings.cache.disk != std::size_t{0}) {
        file = layout.kernels_file(fmt::format("reprise {}\n{}\n{}\n{}", REPRISE_VERSION, engine::describe_build(),
                                               engine::describe_cpu(), engine::describe_cpu_features()));
    }
    {
        ContestRecord& record = contest_record();
        const Lock lock(record.mutex);
        record.file = file;
    }
    engine::let_kernels_compete(measures_anew || file.empty() ? "" : read_text_file(file), measures_anew, on_contest);
    return "reprise's";
}

std::vector<std::string> kernel_contests() {
    ContestRecord& record = contest_record();
    const Lock lock(record.mutex);
    return record.descriptions;
}

}  // namespace reprise::serving
