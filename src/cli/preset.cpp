#include "cli/preset.h"

#include <SimpleIni.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/values.h"

namespace reprise::cli {
namespace {

using Ini = CSimpleIniCaseA;  // -c is not -C, and clients spell a model's name exactly.

constexpr std::string_view kCommentMarks = ";#";

const std::vector<Option>& preset_only_options() {
    static const std::vector<Option> kOptions = {
        toggle("--load-on-startup", "", "", [](Config& c, bool on) { c.model.loads_at_start = on; }),
        needless("--stop-timeout", "SECONDS",
                 "a model is no process of its own, and unloads once its cache is written"),
        needless("--dedup-cache-models", "", "downloaded models are served only if a section names them"),
    };
    return kOptions;
}

// A key is a variable, or a flag without its dashes.
std::optional<Spelling> look_up_key(Text key) {
    std::string plain = lower_case(key);
    std::ranges::replace(plain, '_', '-');
    for (const std::string& name : {key, "-" + key, "--" + plain, "-" + plain}) {
        if (const auto spelling = look_up(options(), name)) return spelling;
        if (const auto spelling = look_up(preset_only_options(), name)) return spelling;
    }
    return std::nullopt;
}

std::string_view before_comment(std::string_view text) {
    return trim(text.substr(0, text.find_first_of(kCommentMarks)));
}

// As in llama-server, a comment may begin anywhere. Quotes around the value prevent that.
std::string read_value(std::string_view text, Text origin, std::vector<std::string>& notices) {
    if (const std::size_t end = text.find('"', 1);
        text.starts_with('"') && end != std::string_view::npos && before_comment(text.substr(end + 1)).empty()) {
        return std::string(text.substr(1, end - 1));
    }
    const std::size_t mark = text.find_first_of(kCommentMarks);
    if (mark != std::string_view::npos && mark > 0 && mark + 1 < text.size() && !is_blank(text[mark - 1]) &&
        !is_blank(text[mark + 1])) {
        notices.push_back(fmt::format("{} ends at '{}', which begins a comment; quote the value to keep the rest",
                                      origin, text[mark]));
    }
    return std::string(before_comment(text));
}

struct Line {
    std::string key;
    std::string_view value;
};

std::vector<Line> lines_of(const Ini& ini, const char* section) {
    std::map<int, Line> by_order;
    for (const auto& [entry, value] : *ini.GetSection(section)) {
        // For a lone key SimpleIni 4.25 repeats the last value, which lies before the key in its copy of the text.
        // An equals sign in such a key's comment begins no value either.
        const std::string_view key = before_comment(entry.pItem);
        const bool has_value = std::less<>()(entry.pItem, value) && key == entry.pItem;
        by_order[entry.nOrder] = {std::string(key), has_value ? value : ""};
    }
    std::vector<Line> lines;
    lines.reserve(by_order.size());
    for (auto& [order, line] : by_order) lines.push_back(std::move(line));
    return lines;
}

Spelling spelling_of(Text key, Text place) {
    // What follows may be a secret.
    if (const std::size_t end = key.find_first_of(" \t:"); end != std::string::npos) {
        throw InvalidInput(fmt::format("{} '{}' must be followed by = and its value", place, key.substr(0, end)));
    }
    if (const auto spelling = look_up_key(key)) return *spelling;
    throw InvalidInput(
        fmt::format("{} has the unknown key '{}' (keys are the flags of --help, without dashes)", place, key));
}

Uses read_section(const std::vector<Line>& lines, Text place, std::vector<std::string>& notices) {
    Uses uses;
    for (const auto& [key, text] : lines) {
        if (lower_case(key) == "version") continue;  // Of the format, which has only one.
        const Spelling spelling = spelling_of(key, place);
        const std::string origin = fmt::format("{} {}", place, key);
        if (spelling.option->is_for_server) {
            notices.push_back(origin + " has no effect: it is for the whole server, so give it as a flag");
            continue;
        }
        const std::string value = read_value(text, origin, notices);
        uses.push_back(spelling.use(value.empty() && spelling.option->may_stand_alone() ? "on" : value, origin));
    }
    return uses;
}

}  // namespace

Preset read_preset(const std::filesystem::path& path, std::vector<std::string>& notices) {
    const std::string file = path.string();
    const std::string text = utf8_file(path);
    Ini ini;
    ini.SetMultiKey();
    ini.SetAllowKeyOnly();
    if (text.empty() || ini.LoadData(text) < 0) {
        throw InvalidInput(fmt::format("--models-preset: cannot read {}, or it is empty", file));
    }
    Ini::TNamesDepend sections;
    ini.GetAllSections(sections);
    sections.sort(Ini::Entry::LoadOrder());

    Preset preset;
    for (const Ini::Entry& section : sections) {
        // llama-server has this name for the keys above the first section.
        const std::string name = *section.pItem == '\0' ? "default" : section.pItem;
        if (const std::size_t end = name.find_first_of("\r\n"); end != std::string::npos) {
            throw InvalidInput(fmt::format("{}: [{} lacks its ]", file, name.substr(0, end)));
        }
        Uses uses = read_section(lines_of(ini, section.pItem), fmt::format("{}: [{}]", file, name), notices);
        if (name == "*") {
            preset.shared = std::move(uses);
        } else if (name != "default" || !uses.empty()) {
            preset.models.push_back({name, std::move(uses)});
        }
    }
    return preset;
}

}  // namespace reprise::cli
