#include "api/http/http_server.h"

#include "api/http/listeners.h"
#include "api/http/page.h"
#include "api/http/router.h"
#include "api/native/catalog_routes.h"
#include "api/ollama/ollama.h"
#include "api/openai/stored_responses.h"

namespace reprise::api {
namespace {

template <bool HasPage>
Json server_properties(const CatalogCall& call) {
    Json properties = catalog_properties(call);
    properties["ui"] = HasPage;
    return properties;
}

void add_routes(const Settings& settings, Router& router) {
    router.get({"/health", "/v1/health"}, health);
    router.get({"/v1/models", "/models"}, list_catalog);
    router.get({"/v1/models/(.+)"}, describe_listed_model);
    router.get({"/models/sse"}, watch_models);
    router.get({"/props"}, settings.serves_files ? server_properties<true> : server_properties<false>);
    router.post({"/props"}, change_properties);
    router.post({"/models/load"}, load_model);
    router.post({"/models/unload"}, unload_model);

    router.post({"/v1/chat/completions", "/chat/completions"}, chat_completion);
    router.post({"/v1/chat/completions/input_tokens", "/chat/completions/input_tokens"}, count_chat_tokens);
    router.post({"/v1/messages"}, create_message);
    router.post({"/v1/messages/count_tokens"}, count_message_tokens);
    router.post({"/v1/responses", "/responses"}, create_response);
    router.post({"/v1/responses/input_tokens", "/responses/input_tokens"}, count_response_tokens);
    router.get_and_delete({"/v1/responses/:response", "/responses/:response"}, retrieve_response, delete_response);
    router.post({"/v1/completions"}, text_completion);
    router.post({"/completion", "/completions"}, native_completion);
    router.post({"/apply-template"}, apply_template);
    router.post({"/tokenize"}, tokenize);
    router.post({"/detokenize"}, detokenize);
    router.post({"/infill"}, infill);
    router.post({"/v1/embeddings"}, create_embeddings);
    router.post({"/embeddings", "/embedding"}, native_embeddings);
    router.post({"/v1/rerank", "/v1/reranking", "/rerank", "/reranking"}, rerank);
    router.post({"/slots/:id"}, act_on_slot);
    router.get({"/slots"}, list_slots, Json::array());
    router.get({"/cache/requests"}, cache_requests);
    router.get({"/cache/tree"}, cache_tree);
    router.get({"/cache/models"}, cache_models);
    router.get({"/metrics"}, metrics, {.text = "", .type = kMetricsType});

    router.get({"/api/version"}, ollama_version);
    router.get({"/api/tags"}, ollama_tags);
    router.get({"/api/ps"}, ollama_ps);
    router.post({"/api/show"}, ollama_show);
    router.post({"/api/chat"}, ollama_chat);
    router.post({"/api/generate"}, ollama_generate);
    router.post({"/api/embed"}, ollama_embed);
    router.post({"/api/embeddings"}, ollama_embeddings);
}

}  // namespace

struct HttpServer::Parts {
    Parts(Settings given, serving::Catalog& catalog)
        : settings(std::move(given)),
          gate(settings),
          admission(settings.max_requests),
          router(settings, gate, admission, catalog) {
        add_routes(settings, router);
        gate.set_routes(router.routes());
        listeners = std::make_unique<Listeners>(settings, [this](httplib::Server& server) {
            gate.guard(server);
            router.serve(server);
            serve_page(settings, server);
        });
    }

    Settings settings;
    Gate gate;
    Admission admission;
    Router router;
    std::unique_ptr<Listeners> listeners;
};

HttpServer::HttpServer(const Settings& settings, serving::Catalog& catalog)
    : parts_(std::make_unique<Parts>(settings, catalog)) {}

HttpServer::~HttpServer() = default;

std::vector<std::string> HttpServer::addresses() const { return parts_->listeners->addresses(); }

void HttpServer::drain(std::chrono::milliseconds timeout) {
    parts_->gate.close();
    parts_->admission.wait_until_empty(timeout);
}

}  // namespace reprise::api
