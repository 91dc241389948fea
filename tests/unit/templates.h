// Chat templates for tests: the project's own, and real ones if there are any. Paths start at the repository.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "../environment.h"
#include "base/text.h"
#include "chat/template.h"

namespace reprise::testing {

inline chat::Template load_template(const std::filesystem::path& path) {
    std::ostringstream source;
    source << std::ifstream(path).rdbuf();
    return chat::Template({.source = source.str(), .start_text = "<s>", .end_text = "</s>"});
}

inline std::filesystem::path own_template(const std::string& style) {
    const std::filesystem::path models = "tools/models";
    return style == "xml" ? models / "train/chat_template.jinja" : models / "templates" / (style + "_style.jinja");
}

inline std::set<std::filesystem::path> all_templates() {
    std::set paths = {own_template("xml"), own_template("hermes"), own_template("gemma4"), own_template("harmony")};
    const std::string folder = environment("REPRISE_TEMPLATES", "../shared/templates");
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
        if (entry.path().extension() == ".jinja") paths.insert(entry.path());
    }
    return paths;
}

inline std::string name_of_template(const ::testing::TestParamInfo<std::filesystem::path>& info) {
    std::string name = info.param.stem().string();
    std::ranges::replace_if(name, std::not_fn(is_letter_or_digit), '_');
    return name;
}

}  // namespace reprise::testing
