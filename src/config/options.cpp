#include "config/options.h"

#include "config/values.h"

namespace reprise::config {

Option toggle(std::string names, std::string opposites, std::string help, std::function<void(Config&, bool)> apply) {
    return {.names = std::move(names),
            .help = std::move(help),
            .apply = [set = std::move(apply)](Config& config, Text text) { set(config, text == "on"); },
            .opposites = std::move(opposites)};
}

Option needless(std::string names, std::string value, std::string reason) {
    return {.names = std::move(names),
            .value = std::move(value),
            .help = std::move(reason),
            .apply = [](Config& /*unused*/, Text /*unused*/) {},
            .standing = Standing::needless};
}

Option refused(std::string names, std::string value, std::string reason, std::string opposites) {
    const auto refuse = [reason, is_switch = value.empty()](Config& /*unused*/, Text text) {
        if (!is_switch || text == "on") throw InvalidInput("is not supported: " + reason);
    };
    return {.names = std::move(names),
            .value = std::move(value),
            .help = std::move(reason),
            .apply = refuse,
            .opposites = std::move(opposites),
            .standing = Standing::refused};
}

std::vector<Option> options() {
    std::vector<Option> all;
    for (const auto group : {engine_options, download_options, cache_options, server_options, task_options,
                             reply_options, sampling_options}) {
        std::ranges::move(group(), std::back_inserter(all));
    }
    return all;
}

}  // namespace reprise::config
