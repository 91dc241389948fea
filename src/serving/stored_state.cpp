#include "serving/stored_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"

namespace reprise::serving {
namespace {

using Facts = std::map<std::string, std::string>;

Facts facts_in(const std::string& identity) {
    Facts facts;
    for (const std::string& line : split(identity, '\n')) {
        const std::size_t colon = std::min(line.find(':'), line.size());
        std::string& value = facts[line.substr(0, colon)];
        value.append(value.empty() ? "" : ", ")
            .append(trim(std::string_view(line).substr(std::min(colon + 1, line.size()))));
    }
    return facts;
}

std::string describe_difference(Facts was, Facts now) {
    // The others can hold paths, or the values of overrides.
    static const std::set<std::string> kQuoted = {"cache", "engine", "rope", "yarn"};
    std::set<std::string> names;
    for (const Facts* facts : {&was, &now}) {
        for (const auto& [name, value] : *facts) names.insert(name);
    }
    std::string text;
    for (const std::string& name : names) {
        if (was[name] == now[name] || name == "model") continue;
        if (name == "weights") {
            text += " The model's file has been written since, or its owner or permissions have changed.";
        } else if (kQuoted.contains(name)) {
            text += fmt::format(" The {} was {:?}, and is now {:?}.", name, was[name], now[name]);
        } else {
            text += fmt::format(" The setting {:?} differs.", name);
        }
    }
    return std::string(trim(text));
}

double last_use_of(const std::vector<store::File>& files) {
    return files.empty() ? 0 : std::ranges::max(files, {}, &store::File::last_used).last_used;
}

}  // namespace

StoredState StoredState::in(const store::Layout& layout, const engine::Identity& identity) {
    const std::filesystem::path own = layout.model_folder(identity.text);
    const std::vector<store::File> own_files = store::files_in(own);
    StoredState stored{.usable_bytes = store::total_bytes(own_files)};
    double last_use = last_use_of(own_files);
    for (const std::filesystem::path& folder : layout.model_folders()) {
        const std::string about = folder == own ? "" : read_text_file(folder / store::kAbout);
        if (engine::Weights::named_in(about).files != identity.weights.files) continue;
        const std::vector<store::File> files = store::files_in(folder);
        if (last_use_of(files) <= last_use) continue;
        last_use = last_use_of(files);
        stored.other_bytes = store::total_bytes(files);
        stored.difference = describe_difference(facts_in(about), facts_in(identity.text));
    }
    return stored;
}

}  // namespace reprise::serving
