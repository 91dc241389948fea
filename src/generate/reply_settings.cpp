#include "generate/reply_settings.h"

#include "base/errors.h"

namespace reprise::generate {

void ReasoningSettings::set_format(std::string_view name) {
    split = name != "none";
    if (split && name != "auto" && name != "deepseek" && name != "deepseek-legacy") {
        throw InvalidInput("must be auto, deepseek, deepseek-legacy or none");
    }
}

}  // namespace reprise::generate
