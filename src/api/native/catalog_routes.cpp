#include "api/native/catalog_routes.h"

#include <fmt/chrono.h>

#include <array>
#include <ctime>

#include "api/routes.h"
#include "engine/model_file.h"

namespace reprise::api {
namespace {

using serving::Catalog;

void need_several(const CatalogCall& call) {
    if (!call.catalog.rules().routes)
        throw Refusal(404, "this server has one model: start it with --models-preset or --models-dir");
}

void need_known(const CatalogCall& call) {
    if (!call.catalog.has(call.name)) throw Refusal(404, fmt::format("model '{:.200}' not found", call.name));
}

const char* source_name(serving::CatalogFacts::Source source) {
    constexpr std::array kNames = {"preset", "models_dir", "cache"};
    return kNames.at(static_cast<std::size_t>(source));
}

Json describe_status(const Catalog::Listing& listing) {
    const serving::CatalogFacts& facts = listing.settings.catalog;
    Json status = {{"value", status_name(listing.status)}, {"args", facts.arguments}, {"preset", facts.section}};
    if (listing.failed && listing.status != Catalog::Status::loading)
        status.update({{"exit_code", 1}, {"failed", true}});
    return status;
}

// llama-server reports how a model's process has ended, so clients tell a failure by its exit code.
Json describe_change(const Catalog::Change& change) {
    Json data = {{"status", status_name(change.status)}};
    if (change.status == Catalog::Status::unloaded) data["exit_code"] = change.failed ? 1 : 0;
    return {{"model", change.name},
            {"event", change.status == Catalog::Status::loading ? "model_status" : "status_change"},
            {"data", std::move(data)}};
}

// Adds the fields that Anthropic's clients read. A reply may be as long as the context allows.
void add_anthropic_fields(Json& entry, std::optional<int> context) {
    const Json tokens = context ? Json(*context) : Json();
    const auto created = entry.at("created").get<std::time_t>();
    entry.update({{"type", "model"},
                  {"display_name", entry.at("id")},
                  {"created_at", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(created))},
                  {"lifecycle", "active"},
                  {"max_input_tokens", tokens},
                  {"max_tokens", tokens}});
}

// Anthropic's clients read a list in pages, and this one is always whole.
Json as_only_page(Json list) {
    const Json& entries = list.at("data");
    list.update({{"has_more", false}, {"first_id", entries.front().at("id")}, {"last_id", entries.back().at("id")}});
    return list;
}

// Until its first load, a model is known only by its options and its file.
Json describe_unseen(const serving::Settings& settings) {
    const Json inputs = settings.projector.path.empty() ? Json::array({"text"}) : Json::array({"text", "image"});
    Json entry = {{"id", settings.aliases.front()},
                  {"object", "model"},
                  {"owned_by", "llamacpp"},
                  {"created", std::time(nullptr)},
                  {"architecture", {{"input_modalities", inputs}, {"output_modalities", {"text"}}}}};
    const std::optional<int> trained = engine::ModelFile::read(settings.model.path)->trained_context();
    if (trained) entry["context_length"] = *trained;
    add_anthropic_fields(entry, settings.context.size > 0 ? settings.context.size : trained);
    return entry;
}

Json describe_seen(const Json& portrait) {
    Json entry = portrait.at("list").at("data").at(0);
    const Json trained = entry.at("meta").at("n_ctx_train");
    entry["context_length"] = trained;
    return entry;
}

Json describe(const Catalog::Listing& listing) {
    const serving::Settings& settings = listing.settings;
    Json entry = listing.portrait ? describe_seen(*listing.portrait) : describe_unseen(settings);
    entry.update({{"aliases", std::vector(settings.aliases.begin() + 1, settings.aliases.end())},
                  {"tags", settings.tags},
                  {"status", describe_status(listing)},
                  {"source", source_name(settings.catalog.source)},
                  {"can_remove", false}});
    return entry;
}

Json router_properties(const Catalog::Rules& rules) {
    return {{"role", "router"},
            {"max_instances", rules.max_loaded},
            {"models_autoload", rules.loads_on_demand},
            {"model_alias", "reprise"},
            {"model_path", "none"},
            {"default_generation_settings", {{"params", nullptr}, {"n_ctx", 0}}},
            {"ui_settings", Json::object()},
            {"build_info", kBuildName},
            {"cors_proxy_enabled", false}};
}

}  // namespace

const char* status_name(Catalog::Status status) {
    constexpr std::array kNames = {"unloaded", "loading", "loaded", "sleeping"};
    return kNames.at(static_cast<std::size_t>(status));
}

Json portray(const serving::ServedModel& model) {
    Json portrait = {{"list", list_models(model)}, {"props", properties(model)}};
    Json& entry = portrait["list"]["data"][0];
    entry["tags"] = model.settings().tags;
    add_anthropic_fields(entry, model.context_size());
    portrait["props"]["is_sleeping"] = true;
    return portrait;
}

Json health(const CatalogCall& call) {
    if (!call.catalog.is_ready()) throw serving::Unavailable("Loading model");
    return {{"status", "ok"}};
}

Json list_catalog(const CatalogCall& call) {
    if (!call.catalog.rules().routes) return as_only_page(call.catalog.describe(call.name).portrait->at("list"));
    Json entries = Json::array();
    for (const Catalog::Listing& listing : call.catalog.list()) entries.push_back(describe(listing));
    return as_only_page({{"data", std::move(entries)}, {"object", "list"}});
}

Json describe_listed_model(const CatalogCall& call) {
    need_known(call);
    const Catalog::Listing listing = call.catalog.describe(call.name);
    return call.catalog.rules().routes ? describe(listing) : listing.portrait->at("list").at("data").at(0);
}

Feed watch_models(const CatalogCall& call) {
    need_several(call);
    const auto seen = std::make_shared<std::uint64_t>(call.catalog.count_changes());
    return [&catalog = call.catalog, seen](std::chrono::milliseconds wait) {
        Events events;
        for (const Catalog::Change& change : catalog.changes_after(*seen, wait))
            events.push_back(describe_change(change));
        return events;
    };
}

Json catalog_properties(const CatalogCall& call) {
    const bool routes = call.catalog.rules().routes;
    if (routes && call.name.empty()) return router_properties(call.catalog.rules());
    if (const auto claim = call.catalog.look_at(call.name)) return properties(claim->model());
    const Catalog::Listing listing = call.catalog.describe(call.name);
    if (!routes || listing.status == Catalog::Status::sleeping) return listing.portrait->at("props");
    const auto claim = call.catalog.use(call.name, call.may_load);
    if (!await_model(*claim, call.connection)) throw InvalidInput(kClientLeft);
    return properties(claim->model());
}

Json change_properties(const CatalogCall& /*call*/) {
    throw NotSupported("no property can be changed while the server runs");
}

Json load_model(const CatalogCall& call) {
    need_several(call);
    need_known(call);
    call.catalog.load(call.name);
    return {{"success", true}};
}

Json unload_model(const CatalogCall& call) {
    need_several(call);
    call.catalog.unload(call.name);
    return {{"success", true}};
}

}  // namespace reprise::api
