#include "api/http/router.h"

#include "api/http/delivery.h"
#include "api/http/origin.h"
#include "api/http/owner.h"
#include "api/logprobs.h"
#include "api/ollama/ollama.h"
#include "api/openai/stored_responses.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "chat/schema.h"

namespace reprise::api {
namespace {

using httplib::ContentReader;
using httplib::Request;
using httplib::Response;

Parameters query_parameters_of(const Request& request) {
    Parameters parameters;
    if (request.matches.size() > 1) parameters.emplace("model", request.matches[request.matches.size() - 1]);
    for (const auto& [name, value] : request.path_params) parameters.emplace(name, value);
    for (const auto& [name, value] : request.params) parameters.emplace(name, value);
    return parameters;
}

using Sender = std::function<bool(const Connection&)>;

// httplib calls a content provider after the handler has returned, and keeps it until the reply is sent.
void send_in_chunks(Response& response, const char* type, Sender send) {
    const auto provide = [send = std::move(send)](std::size_t /*offset*/, httplib::DataSink& sink) {
        const auto write = [&](const std::string& text) { return sink.write(text.data(), text.size()); };
        if (!send({.is_open = sink.is_writable, .write = write})) return false;
        sink.done();
        return true;
    };
    response.set_chunked_content_provider(type, provide);
}

void send_stream(Response& response, ErrorForm form, Sender send) {
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");
    send_in_chunks(response, form == ErrorForm::ollama ? "application/x-ndjson" : "text/event-stream", std::move(send));
}

}  // namespace

// All that a request holds until its reply has been sent.
class Router::Visit {
public:
    Visit(Router& router, const Request& request)
        : router_(router), request_(request), parameters_(query_parameters_of(request)) {}

    // Returns false if httplib has rejected the body, in which case it has set the status.
    bool read_body(const ContentReader& read, bool may_be_empty) {
        if (request_.is_multipart_form_data()) throw InvalidInput("the body must be JSON, not a multipart form");
        pass_ = std::make_unique<Admission::Pass>(router_.admission_);
        std::string text;
        const auto append = [&](const char* data, std::size_t size) {
            pass_->book({data, size});
            text.append(data, size);
            return true;
        };
        if (!read(append)) return false;
        if (!text.empty() || !may_be_empty) body_ = parse_json(text);
        return true;
    }

    Field body() const { return {body_, ""}; }
    ErrorForm error_form() const { return router_.gate_.error_form(request_); }
    Connection connection() const {
        return {.is_open = [this] { return !request_.is_connection_closed(); }};
    }

    // Call while an exception is handled.
    std::string refusal_in_stream() const {
        const Json& model = chat::member(body_, "model");
        return refusal_as_events(error_form(), router_.gate_.note_refusal(request_, std::current_exception()).body,
                                 model.is_string() ? model.get<std::string>() : "");
    }

    CatalogCall catalog_call() const {
        const serving::Catalog::Rules& rules = router_.catalog_.rules();
        const std::string autoload = value_of(parameters_, "autoload");
        const bool may_load = autoload.empty() ? rules.loads_on_demand : autoload == "true" || autoload == "1";
        return {.catalog = router_.catalog_,
                .name = rules.routes ? model_name() : "",
                .may_load = may_load || !rules.routes,
                .connection = connection()};
    }

    CacheCall cache_call() const {
        return {owner_of(request_, credentials()), router_.catalog_, catalog_call().name, parameters_};
    }

    const serving::Catalog::Claim& claim_model() {
        const CatalogCall asked = catalog_call();
        since_claim_ = {};
        claim_ = asked.catalog.use(asked.name, asked.may_load);
        return *claim_;
    }

    // Whether the model is loaded.
    bool look_at_model() {
        claim_ = router_.catalog_.look_at(catalog_call().name);
        return claim_ != nullptr;
    }

    // Call once the model is loaded. It frees the body afterwards, since the reply may take long.
    template <class Answer>
    Answer call(Answer (*route)(const Call&)) {
        const double load_seconds = since_claim_.seconds();
        const Owner owner = owner_of(request_, credentials());
        serving::ServedModel& model = claim_->model();
        const bool caches = body().flag("cache_prompt", model.defaults().is_cached);
        // No later request could reach this one's scope, so caching it would only waste memory.
        if (!owner.can_return) body_["cache_prompt"] = false;
        responses_ = std::make_unique<ResponseStore>(router_.recent_responses_, model.stored_responses(),
                                                     owner.receiver, caches && owner.can_return);
        Answer answer =
            route({owner, body(), caches, model, *responses_, parameters_, origin_of(request_), load_seconds});
        body_ = Json::object();
        if (pass_) pass_->release_body();
        return answer;
    }

    Exchange& begin(Exchange (*route)(const Call&)) {
        exchange_ = std::make_unique<Exchange>(call(route));
        return *exchange_;
    }

private:
    std::string model_name() const {
        if (error_form() == ErrorForm::ollama && request_.method == "POST")
            return model_named_for_ollama(body(), router_.catalog_);
        if (request_.path_params.contains("response"))
            return model_of_response(request_.path_params.at("response"), router_.catalog_);
        const auto field = body().find("model");
        return field ? field->text() : value_of(parameters_, "model");
    }

    Credentials credentials() const {
        const bool has_body = request_.method == "POST";
        return {.key = router_.gate_.key_of(request_),
                .is_checked = !router_.gate_.keys().is_open(),
                .salt = has_body ? body().text_or_empty("cache_salt") : value_of(parameters_, "cache_salt")};
    }

    Router& router_;
    const Request& request_;
    Parameters parameters_;
    std::unique_ptr<Admission::Pass> pass_;
    Json body_ = Json::object();
    std::unique_ptr<serving::Catalog::Claim> claim_;
    Stopwatch since_claim_;
    std::unique_ptr<ResponseStore> responses_;
    std::unique_ptr<Exchange> exchange_;
};

void Router::add_to(Bodiless& routes, Paths paths, const Handler& handle) {
    for (const char* path : paths) {
        routes.emplace_back(settings_.prefix + path, [this, handle](const Request& request, Response& response) {
            handle(std::make_shared<Visit>(*this, request), response);
        });
    }
}

// With a content reader, httplib does not parse the body by its type, which plain `curl -d` gives as a form.
void Router::add_post(Paths paths, const Handler& handle) {
    for (const char* path : paths) {
        const auto take = [this, handle, path](const Request& request, Response& response, const ContentReader& read) {
            const auto visit = std::make_shared<Visit>(*this, request);
            if (visit->read_body(read, contains(path, "/:"))) handle(visit, response);
        };
        posts_.emplace_back(settings_.prefix + path, take);
    }
}

std::vector<Route> Router::routes() const {
    std::vector<Route> all;
    const auto add = [&](const char* method, const auto& handlers) {
        for (const auto& [path, handle] : handlers) all.push_back({method, path.substr(settings_.prefix.size())});
    };
    add("GET", gets_);
    add("POST", posts_);
    add("DELETE", deletes_);
    return all;
}

void Router::serve(httplib::Server& server) const {
    for (const auto& [path, handle] : gets_) server.Get(path, handle);
    for (const auto& [path, handle] : deletes_) server.Delete(path, handle);
    for (const auto& [path, handle] : posts_) server.Post(path, handle);
    // Without this catch-all, httplib would buffer the body of a request that matches no route.
    server.Post(R"([\s\S]*)", [](const Request& /*request*/, Response& response, const ContentReader& /*read*/) {
        response.status = 404;
    });
}

Router::Handler Router::once_loaded(Json (*route)(const Call&)) {
    return [route](const auto& visit, Response& response) {
        if (!await_model(visit->claim_model(), visit->connection())) throw InvalidInput(kClientLeft);
        send_json(response, visit->call(route));
    };
}

void Router::post(Paths paths, Json (*route)(const Call&)) { add_post(paths, once_loaded(route)); }

void Router::get_and_delete(Paths paths, Json (*get_route)(const Call&), Json (*delete_route)(const Call&)) {
    add_to(gets_, paths, once_loaded(get_route));
    add_to(deletes_, paths, once_loaded(delete_route));
}

void Router::post(Paths paths, Exchange (*route)(const Call&)) {
    add_post(paths, [this, route](const auto& visit, Response& response) { converse(route, visit, response); });
}

void Router::get(Paths paths, Json (*route)(const Call&), const Json& absent) {
    add_to(gets_, paths, [route, absent](const auto& visit, Response& response) {
        send_json(response, visit->look_at_model() ? visit->call(route) : absent);
    });
}

void Router::get(Paths paths, Document (*route)(const Call&), const Document& absent) {
    add_to(gets_, paths, [route, absent](const auto& visit, Response& response) {
        const Document document = visit->look_at_model() ? visit->call(route) : absent;
        response.set_content(document.text, document.type);
    });
}

void Router::get(Paths paths, Json (*route)(const CacheCall&)) {
    add_to(gets_, paths,
           [route](const auto& visit, Response& response) { send_json(response, route(visit->cache_call())); });
}

void Router::get(Paths paths, Json (*route)(const CatalogCall&)) {
    add_to(gets_, paths,
           [route](const auto& visit, Response& response) { send_json(response, route(visit->catalog_call())); });
}

void Router::get(Paths paths, Feed (*route)(const CatalogCall&)) {
    add_to(gets_, paths, [this, route](const auto& visit, Response& response) {
        send_stream(
            response, visit->error_form(), [this, feed = route(visit->catalog_call())](const Connection& connection) {
                return relay(feed, settings_.heartbeat_seconds, connection, [this] { return gate_.is_closed(); });
            });
    });
}

void Router::post(Paths paths, Json (*route)(const CatalogCall&)) {
    add_post(paths,
             [route](const auto& visit, Response& response) { send_json(response, route(visit->catalog_call())); });
}

// A stream starts before its model is loaded only once a heartbeat is due, since later errors lose their HTTP status.
void Router::converse(Exchange (*route)(const Call&), const std::shared_ptr<Visit>& visit, Response& response) const {
    const ErrorForm form = visit->error_form();
    const StreamOptions options(visit->body(), form, settings_.heartbeat_seconds);
    if (form == ErrorForm::ollama && asks_ollama_to_unload(visit->body())) {
        send_json(response, ollama_unload(visit->catalog_call()));
        return;
    }
    const serving::Catalog::Claim& claim = visit->claim_model();
    if (await_model(claim, visit->connection(), options.stream ? options.heartbeat_seconds : 0)) {
        if (options.stream) {
            start_stream(route, visit, options, response);
        } else {
            send_whole(route, visit, claim.model().vocabulary(), response);
        }
        return;
    }
    if (!visit->connection().is_open()) throw InvalidInput(kClientLeft);
    send_stream(response, form, [visit, route, options, form, &claim](const Connection& connection) {
        try {
            return beat_until_loaded(claim, form, options.heartbeat_seconds, connection) &&
                   stream(visit->begin(route), options, connection);
        } catch (const std::exception&) {
            return connection.write(visit->refusal_in_stream());
        }
    });
}

void Router::send_whole(Exchange (*route)(const Call&), const std::shared_ptr<Visit>& visit,
                        const engine::Vocabulary& vocabulary, Response& response) {
    std::optional<Json> whole = collect(visit->begin(route), visit->connection());
    if (!whole) throw InvalidInput(kClientLeft);
    if (!has_packed_logprobs(*whole)) {
        send_json(response, *whole);
        return;
    }
    // The visit keeps the model loaded.
    send_in_chunks(response, kJsonType, [visit, vocabulary, reply = *std::move(whole)](const Connection& connection) {
        return write_unpacked(reply, vocabulary, connection.write);
    });
}

void Router::start_stream(Exchange (*route)(const Call&), const std::shared_ptr<Visit>& visit,
                          const StreamOptions& options, Response& response) {
    Sender send;
    try {
        send = [visit, &exchange = visit->begin(route), options](const Connection& connection) {
            return stream(exchange, options, connection);
        };
    } catch (const prompt::TooLong&) {
        // Codex shortens its history only if it is told in the stream. It gives up on a status of 400.
        if (visit->error_form() != ErrorForm::responses) throw;
        send = [events = visit->refusal_in_stream()](const Connection& connection) { return connection.write(events); };
    }
    send_stream(response, visit->error_form(), std::move(send));
}

}  // namespace reprise::api
