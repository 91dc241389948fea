#include "hub/names.h"

#include <algorithm>
#include <cstdlib>
#include <regex>
#include <tuple>

#include "base/gguf_name.h"
#include "base/numbers.h"
#include "base/text.h"

namespace reprise::hub {
namespace {

// With its last slash.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

int bits_in(const std::string& quant) {
    const std::size_t first = std::min(quant.size(), quant.find_first_of("0123456789"));
    return leading_number<int>(quant.substr(first)).value_or(0);
}

bool is_model(const std::string& path) {
    const std::string name = path.substr(folder_of(path).size());
    const auto marks = {"mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"};
    return name.ends_with(kGgufEnding) && GgufName(path).part == 1 &&
           std::ranges::none_of(marks, [&](const char* mark) { return contains(name, mark); });
}

std::string first_with(const Names& models, const std::string& quant) {
    const auto found = std::ranges::find_if(models, [&](const std::string& path) {
        const std::string capitals = in_capitals(path);
        return contains(capitals, quant + ".") || contains(capitals, quant + "-");
    });
    return found == models.end() ? "" : *found;
}

// Of the files with that mark in the model's folder or above it, the nearest one that has the quant, or the closest
// bits.
std::string choose_beside(const Names& files, const std::string& mark, const std::string& model,
                          const std::string& quant) {
    Names candidates;
    std::ranges::copy_if(files, std::back_inserter(candidates), [&](const std::string& path) {
        return path.ends_with(kGgufEnding) && contains(path, mark) && GgufName(path).part == 1 &&
               model.starts_with(folder_of(path));
    });
    const int bits = bits_in(quant.empty() ? quant_of(model) : quant);
    const auto best = std::ranges::min_element(candidates, {}, [&](const std::string& path) {
        return std::tuple(model.size() - folder_of(path).size(), quant.empty() || quant_of(path) != quant,
                          std::abs(bits_in(quant_of(path)) - bits));
    });
    return best == candidates.end() ? "" : *best;
}

}  // namespace

std::string in_capitals(std::string text) {
    for (char& c : text) {
        if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
    }
    return text;
}

bool stays_inside(std::string_view path) {
    const auto is_odd = [](unsigned char c) { return c < ' ' || c == '\\' || c == ':'; };
    // Windows drops the dots and spaces at a name's end.
    const auto is_dots = [](const std::string& name) { return name.find_first_not_of(". ") == std::string::npos; };
    return !path.empty() && !path.starts_with('/') && std::ranges::none_of(path, is_odd) &&
           std::ranges::none_of(split(path, '/'), is_dots);
}

Names models_among(const Names& files) {
    Names models;
    std::ranges::copy_if(files, std::back_inserter(models), is_model);
    return models;
}

std::string quant_of(const std::string& path) {
    const std::string stem = GgufName(path).stem;
    const std::size_t mark = stem.find_last_of("-.");
    const std::string last = mark == std::string::npos ? "" : stem.substr(mark + 1);
    return std::ranges::all_of(last, [](char c) { return is_letter_or_digit(c) || c == '_'; }) ? in_capitals(last) : "";
}

bool is_repository(const std::string& text) {
    static const std::regex kForm(R"(\w[\w.-]{0,127}/\w[\w.-]{0,127}(:[\w.-]{0,127})?)");
    return std::regex_match(text, kForm);
}

std::string name_with_quant(const std::string& repository, const std::string& path) {
    const std::string quant = quant_of(path);
    return quant.empty() ? repository : repository + ":" + quant;
}

std::string choose_model(const Names& files, const std::string& quant) {
    const Names models = models_among(files);
    if (!quant.empty() && quant != "latest") return first_with(models, in_capitals(quant));
    for (const char* usual : {"Q4_K_M", "Q8_0"}) {
        if (std::string model = first_with(models, usual); !model.empty()) return model;
    }
    return models.empty() ? "" : models.front();
}

std::string choose_projector(const Names& files, const std::string& model) {
    return choose_beside(files, "mmproj", model, "");
}

std::string choose_head(const Names& files, const std::string& mark, const std::string& model,
                        const std::string& quant) {
    return choose_beside(files, mark, model, quant == "latest" ? "" : in_capitals(quant));
}

}  // namespace reprise::hub
