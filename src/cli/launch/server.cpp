#include "cli/launch/server.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "api/http/client.h"
#include "base/errors.h"
#include "base/os.h"
#include "base/text.h"
#include "chat/json.h"
#include "cli/catalog.h"
#include "cli/table.h"
#include "engine/model_file.h"
#include "serving/downloads.h"

namespace reprise::cli::launch {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::hours kLongestLoad{24};  // It may include a download.
constexpr int kUsualContext = 131'072;

std::string host_to_ask(const api::Settings& settings) {
    const auto host = std::ranges::find_if(settings.hosts, [](const auto& name) { return !name.ends_with(".sock"); });
    if (host == settings.hosts.end()) throw InvalidInput("--host: agents cannot reach a Unix socket");
    if (*host == "0.0.0.0") return "127.0.0.1";
    if (*host == "::") return "[::1]";
    return contains(*host, ":") ? '[' + *host + ']' : *host;
}

Json ask(const Server& server, const std::string& path, const std::map<std::string, std::string>& query = {}) {
    const auto reply =
        api::send_get({.url = server.url + path, .query = query, .key = server.key, .timeout = kLongestLoad});
    if (!reply) throw std::runtime_error(fmt::format("the server at {} has stopped", server.url));
    if (reply->status == 401) {
        throw InvalidInput(fmt::format("the server at {} {}: give its key with LLAMA_API_KEY or --api-key-file",
                                       server.url, server.key.empty() ? "needs a key" : "refuses that key"));
    }
    Json body = try_parse_json(reply->body).value_or(Json());
    if (reply->status == 200 && body.is_object()) return body;
    const Json::json_pointer message("/error/message");
    throw std::runtime_error(fmt::format("{}{} answers with status {}: {}", server.url, path, reply->status,
                                         body.contains(message) ? to_text(body[message]) : "it is no reprise server"));
}

// A server with one model answers to any name, and a path makes a poor one.
std::string short_name_of(const std::string& id) {
    return lower_case(id).ends_with(".gguf") ? fs::path(id).stem().string() : id;
}

bool has_name(const Json& entry, const std::string& name) {
    const Json aliases = entry.value("aliases", Json::array());
    return entry.at("id") == name || std::count(aliases.begin(), aliases.end(), name) > 0;
}

// Whether the entry is named after this repository. Without a quant, any of its quants will do.
bool is_from(const Json& entry, const std::string& repository) {
    const std::string id = lower_case(entry.at("id"));
    return !repository.empty() && (id == lower_case(repository) || id.starts_with(lower_case(repository) + ':'));
}

// The server may have another current folder, or be on another machine.
bool is_same_file(const fs::path& served, const fs::path& wanted) {
    std::error_code ignored;
    if (wanted.empty()) return false;
    if (fs::equivalent(served, wanted, ignored)) return true;
    return served.filename() == wanted.filename() && !(fs::exists(served, ignored) && fs::exists(wanted, ignored));
}

// Empty if the list does not say.
fs::path file_of(const Json& entry) {
    const Words arguments = entry.value(Json::json_pointer("/status/args"), Words());
    const auto flag = std::ranges::find(arguments, "--model");
    return arguments.end() - flag > 1 ? flag[1] : "";
}

std::vector<Json> those(const Json& entries, const auto& matches) {
    std::vector<Json> found;
    std::copy_if(entries.begin(), entries.end(), std::back_inserter(found), matches);
    return found;
}

// What the flags say of the model. A word that a server would refuse can only be meant as a name.
serving::Settings wanted_model(const Invocation& invocation) {
    try {
        return read_flags(invocation.flags, read_model_command).model;
    } catch (const InvalidInput&) {
        serving::Settings settings = read_flags(invocation.flags_without_model, read_model_command).model;
        settings.model.path = invocation.model;
        return settings;
    }
}

// `only_file` is that of a server's only model.
std::vector<Json> candidates(const Json& entries, const fs::path& only_file, const Invocation& invocation) {
    auto found = those(entries, [&](const Json& entry) { return has_name(entry, invocation.model); });
    if (!found.empty()) return found;
    if (!only_file.empty() && short_name_of(entries.at(0).at("id")) == invocation.model)
        return std::vector<Json>(1, entries.at(0));
    const serving::Settings wanted = wanted_model(invocation);
    if (!names_a_model(wanted)) {
        found = those(entries, [](const Json& entry) {
            return entry.value(Json::json_pointer("/status/value"), "") == "loaded";
        });
        return found.size() == 1 ? found : std::vector<Json>(entries.begin(), entries.end());
    }
    const fs::path file = serving::with_stored_downloads(wanted).model.path;
    return those(entries, [&](const Json& entry) {
        return is_same_file(only_file.empty() ? file_of(entry) : only_file, file) ||
               (wanted.download.file.empty() && is_from(entry, wanted.download.repository));
    });
}

std::string listed(const std::vector<Json>& entries) {
    std::string text;
    for (const Json& entry : entries) text += "\n  " + entry.at("id").get<std::string>();
    return text;
}

}  // namespace

Server server_at(const api::Settings& settings, const std::string& url) {
    const std::string key = settings.keys.empty() ? "" : settings.keys.front();
    if (!url.empty()) return {.url = url, .key = key, .may_be_behind_proxy = true};
    if (settings.port == 0) throw InvalidInput("--port: the agent has to be told the port, so it cannot be 0");
    return {.url = fmt::format("{}://{}:{}{}", settings.tls_key.empty() ? "http" : "https", host_to_ask(settings),
                               settings.port, settings.prefix),
            .key = key};
}

Health health_of(const Server& server) {
    const auto reply = api::send_get({.url = server.url + "/health"});
    if (!reply) return Health::absent;
    if (!reply->is_from_reprise && !server.may_be_behind_proxy)
        throw InvalidInput(fmt::format("another program answers at {}: choose a free port with --port", server.url));
    if (reply->status == 503) return Health::loading;
    if (reply->status == 200 || reply->status == 401) return Health::ready;
    throw InvalidInput(fmt::format("{}/health answers with status {}: check the address, and the server's --api-prefix",
                                   server.url, reply->status));
}

Model choose_model(const Server& server, const Invocation& invocation) {
    Json properties = ask(server, "/props");
    const bool has_several = properties.value("role", "") == "router";
    const Json entries = ask(server, "/v1/models").at("data");
    const auto found = candidates(entries, has_several ? "" : properties.value("model_path", ""), invocation);
    if (found.empty()) {
        throw InvalidInput(fmt::format("the server at {} lacks that model. Choose another --port, or one of its own:{}",
                                       server.url, listed(std::vector<Json>(entries.begin(), entries.end()))));
    }
    if (found.size() > 1) {
        throw InvalidInput(fmt::format("there are several models. Name one, as in `reprise launch {} MODEL`:{}",
                                       invocation.agent->name, listed(found)));
    }
    const std::string id = found.front().at("id");
    if (has_several) {
        if (found.front().value(Json::json_pointer("/status/value"), "") != "loaded") spdlog::info("loading {}", id);
        properties = ask(server, "/props", {{"model", id}, {"autoload", "true"}});
    }
    return {.name = has_several ? id : short_name_of(id),
            .context = properties.at("default_generation_settings").at("n_ctx"),
            .sees_images = properties.value(Json::json_pointer("/modalities/vision"), false)};
}

Model foresee_model(const Invocation& invocation) {
    const serving::Settings settings = serving::with_stored_downloads(wanted_model(invocation));
    const bool is_meant_as_file =
        settings.model.path == invocation.model && lower_case(invocation.model).ends_with(".gguf");
    if (is_meant_as_file && !os::status_of(settings.model.path))
        throw InvalidInput(fmt::format("there is no file {}", as_typed(invocation.model)));
    const std::string name = settings.aliases.empty() ? short_name_of(invocation.model) : settings.aliases.front();
    const int trained = engine::ModelFile::read(settings.model.path)->trained_context().value_or(kUsualContext);
    return {.name = name.empty() ? "local" : name,
            .context = settings.context.size > 0 ? settings.context.size : std::min(trained, kUsualContext),
            .sees_images = !settings.projector.path.empty()};
}

}  // namespace reprise::cli::launch
