#include "cli/launch/invocation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/numbers.h"
#include "base/url.h"
#include "cli/uses.h"
#include "cli/values.h"

namespace reprise::cli::launch {
namespace {

using Rest = std::span<const std::string>;

constexpr std::string_view kHelp = R"(usage: reprise launch {} [MODEL] [SERVER FLAGS] [-- AGENT ARGUMENTS]

Runs a coding agent with the address, key, model and context size of a reprise server, and writes none of the agent's
config files. If no server is running, it starts one, which saves its cache and stops when its last agent ends.

  reprise launch claude                                  use the server that runs on port 8080
  reprise launch codex model.gguf -c 65536               start a server if there is none
  reprise launch opencode USER/REPO:QUANT --port 8081    the same, with a model from Hugging Face
  reprise launch pi coder -- --continue                  choose one of a server's models, and pass a flag to pi

  MODEL         a file, a repository, or the name of one of the server's models; also -m MODEL
  SERVER FLAGS  as in reprise --help; --host, --port and --api-key-file or LLAMA_API_KEY also find a running server
  --url URL     use the server at this address, and never start one
  --print       show the set-up as shell commands, and start nothing
)";

std::string agent_names(std::string_view separator) {
    Words names;
    for (const Agent& agent : agents()) names.emplace_back(agent.name);
    return fmt::to_string(fmt::join(names, separator));
}

const Agent& agent_named(const std::string& name) {
    for (const Agent& agent : agents()) {
        if (agent.name == lower_case(name)) return agent;
    }
    throw InvalidInput(fmt::format("unknown agent '{}': choose one of {}", name, agent_names(", ")));
}

bool is_flag(std::string_view word) { return word.starts_with('-') && !as_number<double>(word); }

// A flag with its values, or a word that belongs to no flag.
struct Phrase {
    std::string flag;
    Words words;

    std::string value() const {
        const std::size_t sign = words.front().find('=');
        if (sign != std::string::npos) return words.front().substr(sign + 1);
        if (words.size() < 2) throw InvalidInput(fmt::format("{}: must be followed by a value", flag));
        return words.back();
    }
};

std::size_t most_values(const std::string& flag) {
    const std::optional<Spelling> spelling = look_up(options(), flag);
    if (!spelling) return flag == "--url" ? 1 : 0;
    const std::string& value = spelling->option->value;
    if (value.empty()) return 0;
    return contains(value, " ") ? 2 : 1;
}

Phrase take_phrase(Rest& rest) {
    const std::string& first = rest.front();
    std::string flag = is_flag(first) ? first.substr(0, first.find('=')) : "";
    std::ranges::replace(flag, '_', '-');
    const std::size_t most = flag.size() == first.size() ? most_values(flag) : 0;
    std::size_t size = 1;
    while (size <= most && size < rest.size() && !is_flag(rest[size])) ++size;
    Phrase phrase{.flag = flag, .words = Words(rest.data(), rest.data() + size)};
    rest = rest.subspan(size);
    return phrase;
}

std::string base_url(std::string url) {
    if (!contains(url, "://")) url.insert(0, "http://");
    if (!is_web_url(url) || split_url(url).authority.empty() || url.find_first_of("@?# ") != std::string::npos)
        throw InvalidInput("--url: must be like http://HOST:PORT");
    while (url.ends_with('/')) url.pop_back();
    return url.ends_with("/v1") ? url.substr(0, url.size() - 3) : url;
}

bool finds_server(const std::string& flag) {
    return among(flag, {"--host", "--port", "--api-prefix", "--api-key", "--api-key-file", "--ssl-key-file",
                        "--ssl-cert-file", "-hf", "-hfr", "--hf-repo", "-hff", "--hf-file", "-mu", "--model-url"});
}

void add_server_phrase(const Phrase& phrase, Invocation& invocation) {
    const auto append_to = [&](Words& words) { words.insert(words.end(), phrase.words.begin(), phrase.words.end()); };
    append_to(invocation.flags);
    if (among(phrase.flag, {"-m", "--model"})) {
        invocation.model = phrase.value();
    } else if (phrase.flag.empty() && invocation.model.empty() && !as_number<double>(phrase.words.front())) {
        invocation.model = phrase.words.front();
    } else {
        append_to(invocation.flags_without_model);
        // What only looks like a flag is a value, and may be a key.
        if (look_up(options(), phrase.flag) && !finds_server(phrase.flag))
            invocation.start_flags.push_back(phrase.flag);
    }
}

}  // namespace

Invocation read_invocation(const Words& words) {
    Invocation invocation;
    const auto separator = std::ranges::find(words, "--");
    if (separator != words.end()) invocation.agent_arguments.assign(separator + 1, words.end());
    for (Rest rest(words.begin(), separator); !rest.empty();) {
        const Phrase phrase = take_phrase(rest);
        if (among(phrase.flag, {"-h", "--help"})) return {};
        if (phrase.words.front() == "--print") {
            invocation.only_prints = true;
        } else if (phrase.flag == "--url") {
            invocation.url = base_url(phrase.value());
        } else if (phrase.flag.empty() && invocation.agent == nullptr) {
            invocation.agent = &agent_named(phrase.words.front());
        } else {
            add_server_phrase(phrase, invocation);
        }
    }
    if (invocation.agent == nullptr && !words.empty())
        throw InvalidInput(fmt::format("name an agent to launch: {}", agent_names(", ")));
    return invocation;
}

Config read_flags(const Words& flags, Config (*read)(int, const char* const*)) {
    std::vector<const char*> argv = {"launch"};
    for (const std::string& word : flags) argv.push_back(word.c_str());
    return read(static_cast<int>(argv.size()), argv.data());
}

std::string help() { return fmt::format(kHelp, agent_names("|")); }

}  // namespace reprise::cli::launch
