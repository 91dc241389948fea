// How the server listens, and whom it answers.
#include <fmt/ranges.h>

#include "config/options.h"
#include "config/values.h"

namespace reprise::config {
namespace {

// No message may quote a key. An empty list must not leave the server open.
void add_keys(Config& config, const std::vector<std::string>& keys) {
    const std::size_t before = config.server.keys.size();
    for (const std::string& key : keys) {
        if (!trim(key).empty()) config.server.keys.emplace_back(trim(key));
    }
    if (config.server.keys.size() == before) throw InvalidInput("holds no key");
}

void add_key_file(Config& config, Text path) {
    std::vector<std::string> keys = split(read_text_file(path), '\n');
    if (keys.empty()) throw InvalidInput(fmt::format("cannot read {}, or it holds no key", path));
    std::erase_if(keys, [](Text line) { return trim(line).starts_with('#'); });
    add_keys(config, keys);
}

}  // namespace

// clang-format off
std::vector<Option> server_options() {
    return {
        {"--host", "HOST", "the address to listen on (default: 127.0.0.1)",
         [](Config& c, Text v) { c.server.host = v; }},
        {"--port", "N", "the port to listen on; 0 picks a free one (default: 8080)",
         [](Config& c, Text v) { c.server.port = whole(v, 0, 65535); }},
        {"--api-key LLAMA_API_KEY", "KEYS", "the keys that clients must present, separated by commas; adds up if repeated (default: none)",
         [](Config& c, Text v) { add_keys(c, split(v, ',')); }, true},
        {"--api-key-file", "FILE", "more keys, one a line; a line that begins with # is a comment", add_key_file, true},
        {"--sse-ping-interval", "SECONDS", "the longest silence in a stream; -1 is no limit (default: 10)",
         [](Config& c, Text v) { c.server.heartbeat_seconds = number(v); }},
    };
}
// clang-format on

}  // namespace reprise::config
