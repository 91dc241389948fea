#include "cli/preset.h"

#include <SimpleIni.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <new>

#include "base/text.h"
#include "cli/arguments.h"
#include "cli/suggestion.h"
#include "cli/values.h"

namespace reprise::cli {
namespace {

using Ini = CSimpleIniCaseA;  // -c is not -C, and clients spell a model's name exactly.

constexpr std::string_view kCommentMarks = ";#";

Option startup_option() {
    Option option = toggle("--load-on-startup", "", "", [](Config& c, bool on) { c.model.loads_at_start = on; });
    option.shapes_load = false;
    return option;
}

const std::vector<Option>& preset_only_options() {
    static const std::vector<Option> kOptions = {
        startup_option(),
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
    std::string value;
};

std::vector<Line> lines_of(Text body) {
    Ini ini;
    ini.SetMultiKey();
    ini.SetAllowKeyOnly();
    if (ini.LoadData("[section]\n" + body) < 0) throw std::bad_alloc();
    std::map<int, Line> by_order;
    for (const auto& [entry, value] : *ini.GetSection("section")) {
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

std::string closest_key(Text key) {
    std::vector<Option> table = options();
    table.insert(table.end(), preset_only_options().begin(), preset_only_options().end());
    if (!lower_case(key).starts_with("llama_")) {
        std::string flag = closest_flag(table, key);
        return flag.erase(0, flag.find_first_not_of('-'));
    }
    std::vector<std::string> variables;
    for (const Option& option : table) std::ranges::move(variables_in(option.names), std::back_inserter(variables));
    return closest(key, variables);
}

Spelling spelling_of(Text key, Text place) {
    // What follows may be a secret.
    if (const std::size_t end = key.find_first_of(" \t:"); end != std::string::npos) {
        throw InvalidInput(fmt::format("{} '{}' must be followed by = and its value", place, key.substr(0, end)));
    }
    if (const auto spelling = look_up_key(key)) return *spelling;
    throw InvalidInput(fmt::format("{} has the unknown key '{}'{}", place, key,
                                   suggesting(closest_key(key), "keys are the flags of --help-all, without dashes")));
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

struct SectionText {
    std::string name;
    std::string body;
    bool is_title_whole = true;
};

// SimpleIni would merge the sections of one name, where llama-server keeps only the last.
std::vector<SectionText> sections_of(std::string text, Text file, std::vector<std::string>& notices) {
    // llama-server has this name for the keys above the first section.
    std::vector<SectionText> sections = {{.name = "default"}};
    std::size_t current = 0;
    std::ranges::replace(text, '\r', '\n');
    for (const std::string& line : split(text, '\n')) {
        const std::string_view title = trim(line);
        if (!title.starts_with('[')) {
            sections[current].body += line + '\n';
            continue;
        }
        const std::string_view inside = title.substr(1);
        SectionText section{.name = std::string(trim(inside.substr(0, inside.find(']')))),
                            .is_title_whole = contains(inside, "]")};
        if (section.name.empty()) section.name = sections.front().name;
        current = std::ranges::find(sections, section.name, &SectionText::name) - sections.begin();
        if (current == sections.size()) {
            sections.emplace_back();
        } else if (current > 0) {
            notices.push_back(fmt::format("{}: [{}] is repeated, and only the last one counts", file, section.name));
        }
        sections[current] = std::move(section);
    }
    return sections;
}

Preset::Section parse_section(const SectionText& text, Text file, std::vector<std::string>& notices) {
    Preset::Section section{.name = text.name};
    try {
        if (!text.is_title_whole) throw InvalidInput(fmt::format("{}: [{} lacks its ]", file, text.name));
        section.uses = read_section(lines_of(text.body), fmt::format("{}: [{}]", file, text.name), notices);
    } catch (const InvalidInput& error) {
        if (text.name == "*") throw;
        section.fault = error.what();
    }
    return section;
}

}  // namespace

Preset read_preset(const std::filesystem::path& path, std::vector<std::string>& notices) {
    const std::string file = path.string();
    const std::string text = utf8_file(path);
    if (text.empty()) throw InvalidInput(fmt::format("--models-preset: cannot read {}, or it is empty", file));

    Preset preset;
    for (const SectionText& section_text : sections_of(text, file, notices)) {
        Preset::Section section = parse_section(section_text, file, notices);
        if (section.name == "*") {
            preset.shared = std::move(section.uses);
        } else if (section.name != "default" || !section.uses.empty() || !section.fault.empty()) {
            preset.models.push_back(std::move(section));
        }
    }
    return preset;
}

}  // namespace reprise::cli
