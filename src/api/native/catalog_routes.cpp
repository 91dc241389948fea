#include "api/native/catalog_routes.h"

#include <fmt/format.h>

#include <array>
#include <ctime>

#include "api/routes.h"

namespace reprise::api {
namespace {

using serving::Catalog;

void need_several(const CatalogCall& call) {
    if (!call.catalog.rules().routes)
        throw Refusal(404, "this server has one model: start it with --models-preset or --models-dir");
}

Json describe_status(const Catalog::Listing& listing) {
    constexpr std::array kNames = {"unloaded", "loading", "loaded", "sleeping"};
    Json status = {{"value", kNames.at(static_cast<std::size_t>(listing.status))}};
    if (listing.failed && listing.status != Catalog::Status::loading)
        status.update({{"exit_code", 1}, {"failed", true}});
    return status;
}

Json describe(const Catalog::Listing& listing) {
    const serving::Settings& settings = listing.settings;
    const Json inputs = settings.projector.path.empty() ? Json::array({"text"}) : Json::array({"text", "image"});
    Json entry = {{"id", settings.aliases.front()},
                  {"object", "model"},
                  {"owned_by", "llamacpp"},
                  {"created", std::time(nullptr)},
                  {"architecture", {{"input_modalities", inputs}, {"output_modalities", {"text"}}}}};
    if (listing.portrait) entry.update(listing.portrait->at("list").at("data").at(0));
    entry.update({{"aliases", std::vector(settings.aliases.begin() + 1, settings.aliases.end())},
                  {"tags", settings.tags},
                  {"status", describe_status(listing)},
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

Json portray(const serving::ServedModel& model) {
    Json portrait = {{"list", list_models(model)}, {"props", properties(model)}};
    portrait["list"]["data"][0]["tags"] = model.settings().tags;
    portrait["props"]["is_sleeping"] = true;
    return portrait;
}

Json health(const CatalogCall& call) {
    if (!call.catalog.is_ready()) throw serving::Unavailable("Loading model");
    return {{"status", "ok"}};
}

Json list_catalog(const CatalogCall& call) {
    if (!call.catalog.rules().routes) return call.catalog.describe(call.name).portrait->at("list");
    Json entries = Json::array();
    for (const Catalog::Listing& listing : call.catalog.list()) entries.push_back(describe(listing));
    return {{"data", std::move(entries)}, {"object", "list"}};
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
    if (!call.catalog.has(call.name)) throw Refusal(404, fmt::format("model '{:.200}' not found", call.name));
    call.catalog.load(call.name);
    return {{"success", true}};
}

Json unload_model(const CatalogCall& call) {
    need_several(call);
    call.catalog.unload(call.name);
    return {{"success", true}};
}

}  // namespace reprise::api
