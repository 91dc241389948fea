#include <fmt/format.h>

#include "cli/options.h"
#include "cli/values.h"

namespace reprise::cli {
namespace {

using Sampling = engine::SamplingSettings;

void add_bias(Config& config, Text text) {
    const std::size_t sign = text.find_first_of("+-", 1);
    if (sign == std::string::npos) throw InvalidInput(fmt::format("must be TOKEN+BIAS or TOKEN-BIAS, not '{}'", text));
    const engine::LogitBias entry{.token = whole(text.substr(0, sign), 0),
                                  .bias = static_cast<float>(number(text.substr(text[sign] == '+' ? sign + 1 : sign)))};
    config.model.sampling.emplace_back([entry](Sampling& sampling) { sampling.logit_bias.push_back(entry); });
}

void add_sequence_breaker(Config& config, Text text) {
    std::vector<std::string> breakers = config.typed.sequence_breakers.value_or(std::vector<std::string>());
    breakers.push_back(text);
    if (text == "none") breakers.clear();
    config.typed.sequence_breakers = std::move(breakers);
}

template <class T>
void set_sampling(Config& config, T Sampling::* member, const T& value) {
    config.model.sampling.emplace_back([=](Sampling& sampling) { sampling.*member = value; });
}

Option sampling_option(const engine::SamplingNumber& setting) {
    const auto apply = [&setting](Config& config, Text text) {
        const auto change = [&setting, value = number(text)](Sampling& sampling) { setting.set(sampling, value); };
        Sampling trial;
        change(trial);
        config.model.sampling.emplace_back(change);
    };
    const double usual = setting.field == "seed" ? -1 : setting.get({});
    return {std::string(setting.flags), "N", fmt::format("{} (default: {:g})", setting.help, usual), apply};
}

}  // namespace

// clang-format off
std::vector<Option> sampling_options() {
    std::vector<Option> all = {
        {"--samplers", "NAMES", "the samplers in order, separated by semicolons",
         [](Config& c, Text v) { set_sampling(c, &Sampling::stages, engine::stages_from_list(v)); }},
        {"--sampler-seq --sampling-seq", "LETTERS", "the same by letter (default: edskypmxt)",
         [](Config& c, Text v) { set_sampling(c, &Sampling::stages, engine::stages_from_letters(v)); }},
        {"--ignore-eos", "", "never end a reply by an end token",
         [](Config& c, Text /*unused*/) { set_sampling(c, &Sampling::ignore_eos, true); }},
        {"-l --logit-bias", "TOKEN+BIAS", "raise or lower a token's logit; adds up if repeated", add_bias, true},
        {"--dry-sequence-breaker", "TEXT", "what ends a repetition for DRY, or none; adds up if repeated (default: a line end, colon, quote or star)",
         add_sequence_breaker, true},
        needless("-bs --backend-sampling LLAMA_ARG_BACKEND_SAMPLING", "", "tokens are sampled on the CPU, by the same rules"),
    };
    std::ranges::transform(engine::sampling_numbers(), std::back_inserter(all), sampling_option);
    return all;
}
// clang-format on

}  // namespace reprise::cli
