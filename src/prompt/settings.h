#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace reprise::prompt {

struct ChatSettings {
    std::filesystem::path template_file;
    std::optional<std::string> template_text;  // Overrides the file. An empty one means ChatML.
    std::string template_variables;            // A JSON object, or empty.
    bool recall = true;
    bool works_ahead = true;
    bool defers_edits = false;
    bool keeps_billing_header = false;
    bool continues_replies = true;  // The model continues a last message that is the assistant's.
    bool parses_replies = true;     // Otherwise reasoning and calls stay in the content.
};

}  // namespace reprise::prompt
