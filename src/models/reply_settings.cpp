#include "models/reply_settings.h"

#include "base/errors.h"

namespace reprise::models {

void ReasoningSettings::set_format(std::string_view name) {
    split = name != "none";
    if (split && name != "auto" && name != "deepseek" && name != "deepseek-legacy") {
        throw InvalidInput("must be auto, deepseek, deepseek-legacy or none");
    }
}

}  // namespace reprise::models
