// What the names of GGUF files say, and which of a repository's files llama-server would take. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reprise::hub {

// Paths within a repository, in its order.
using Names = std::vector<std::string>;

// In ASCII, whatever the locale.
std::string in_capitals(std::string text);

// Whether a relative path stays inside its folder on every system.
bool stays_inside(std::string_view path);

// The first parts of the models: no projectors, importance matrices or draft heads.
Names models_among(const Names& files);

// In capitals. Empty if the name has none.
std::string quant_of(const std::string& path);

// Whether the text has the form USER/MODEL or USER/MODEL:QUANT.
bool is_repository(const std::string& text);
// USER/MODEL:QUANT, with the quant of that file if it has one.
std::string name_with_quant(const std::string& repository, const std::string& path);

// Empty if none fits. Without a quant, any model may.
std::string choose_model(const Names& files, const std::string& quant);
std::string choose_projector(const Names& files, const std::string& model);
// The file with `mark` in its name that is nearest to the model, and then to the quant. Either may be empty.
std::string choose_head(const Names& files, const std::string& mark, const std::string& model,
                        const std::string& quant);

}  // namespace reprise::hub
