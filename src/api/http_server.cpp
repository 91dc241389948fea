#include "api/http_server.h"

#include <httplib.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <thread>

#include "api/delivery.h"
#include "api/errors.h"
#include "api/keys.h"
#include "api/routes.h"
#include "base/os.h"

namespace reprise::api {
namespace {

constexpr std::size_t kLargestBodyMiB = 64;
// A connection has a thread to itself, also while its request waits.
constexpr std::size_t kIdleThreads = 8;
constexpr std::size_t kMostThreads = 1024;
constexpr std::chrono::seconds kSlowClient{60};

class Loading : public std::exception {};
class InvalidKey : public std::exception {};

void send(httplib::Response& response, int status, const Json& body) {
    response.status = status;
    response.set_content(to_text(body), "application/json; charset=utf-8");
}

void send_error(const httplib::Request& request, httplib::Response& response, int status, std::string_view message) {
    send(response, status, describe_error(error_form_at(request.path), status, message));
}

// The message may quote the request, so it is escaped and cut short.
void log_refusal(const httplib::Request& request, const std::exception& error) {
    constexpr std::size_t kLongestMessage = 300;
    spdlog::warn("refused at {}: {:?}", request.path, std::string_view(error.what()).substr(0, kLongestMessage));
}

void send_exception(const httplib::Request& request, httplib::Response& response, const std::exception_ptr& thrown) {
    try {
        std::rethrow_exception(thrown);
    } catch (const InvalidInput& error) {
        send(response, 400, describe_refusal(error_form_at(request.path), error));
        log_refusal(request, error);
    } catch (const InvalidKey&) {
        response.set_header("WWW-Authenticate", "Bearer");
        send_error(request, response, 401, "Invalid API Key");
        spdlog::warn("refused at {}: invalid API key", request.path);
    } catch (const Loading&) {
        send_error(request, response, 503, "Loading model");
    } catch (const std::exception& error) {
        send_error(request, response, 500, error.what());
        log_refusal(request, error);
    }
}

// Gives a body to the errors that the library raises itself.
void explain_status(const httplib::Request& request, httplib::Response& response) {
    if (!response.body.empty()) return;
    std::string message = httplib::status_message(response.status);
    if (response.status == 404) message = fmt::format("there is no route {} {}", request.method, request.path);
    if (response.status == 413) message = fmt::format("the body is too large: the limit is {} MiB", kLargestBodyMiB);
    send_error(request, response, response.status, message);
}

void deliver(Exchange exchange, const httplib::Request& request, httplib::Response& response,
             double heartbeat_seconds) {
    if (!exchange.options.stream) {
        const auto whole = collect(exchange, {.is_open = [&] { return !request.is_connection_closed(); }});
        if (!whole) throw InvalidInput("the client closed its side of the connection");
        send(response, 200, *whole);
        return;
    }
    response.set_header("Cache-Control", "no-cache");
    response.set_header("X-Accel-Buffering", "no");
    const auto provide = [shared = std::make_shared<Exchange>(std::move(exchange)), heartbeat_seconds](
                             std::size_t /*offset*/, httplib::DataSink& sink) {
        const auto write = [&](const std::string& text) { return sink.write(text.data(), text.size()); };
        if (!stream(*shared, {.is_open = sink.is_writable, .write = write}, heartbeat_seconds)) return false;
        sink.done();
        return true;
    };
    response.set_chunked_content_provider("text/event-stream", provide);
}

}  // namespace

class HttpServer::Listener {
public:
    Listener(const std::string& host, int wanted_port, double heartbeat_seconds, const std::vector<std::string>& keys)
        : heartbeat_seconds_(heartbeat_seconds), keys_(keys) {
        configure();
        add_routes();
        os::Socket socket = 0;
        server_.set_socket_options([&](socket_t created) { os::reuse_address(socket = created); });
        port = wanted_port == 0 ? server_.bind_to_any_port(host) : wanted_port;
        if (port < 0 || (wanted_port != 0 && !server_.bind_to_port(host, port))) {
            throw InvalidInput(
                fmt::format("cannot listen on {} port {}: it is in use, or not this machine's", host, wanted_port));
        }
        os::lengthen_backlog(socket);
        thread_ = std::jthread([this] { server_.listen_after_bind(); });
        server_.wait_until_ready();
    }

    ~Listener() { server_.stop(); }

    int port = 0;
    void serve(models::ServedModel& served) {
        responses_.use(served.response_shelf());
        model = &served;
    }

    std::atomic<models::ServedModel*> model = nullptr;

private:
    void configure() {
        server_.new_task_queue = [] { return new httplib::ThreadPool(kIdleThreads, kMostThreads); };
        server_.set_tcp_nodelay(true);
        server_.set_payload_max_length(kLargestBodyMiB << 20U);
        server_.set_read_timeout(kSlowClient);
        server_.set_write_timeout(kSlowClient);
        server_.set_default_headers({{"Server", "reprise"}, {"Access-Control-Allow-Origin", "*"}});
        server_.set_exception_handler(send_exception);
        server_.set_error_handler(explain_status);
        server_.Options(".*", [](const httplib::Request& request, httplib::Response& response) {
            response.set_header("Access-Control-Allow-Methods", "GET, POST");
            response.set_header("Access-Control-Allow-Headers",
                                request.get_header_value("Access-Control-Request-Headers"));
        });
    }

    void add_routes() {
        server_.Get("(/v1)?/health", [this](const httplib::Request& /*request*/, httplib::Response& response) {
            loaded();
            send(response, 200, {{"status", "ok"}});
        });
        get({"/v1/models", "/models"}, list_models);
        get({"/props"}, properties);
        post({"/v1/chat/completions", "/chat/completions"}, chat_completion);
        post({"/v1/messages"}, create_message);
        post({"/v1/messages/count_tokens"}, count_message_tokens);
        post({"/v1/responses", "/responses"}, create_response);
        post({"/v1/responses/input_tokens", "/responses/input_tokens"}, count_response_tokens);
        post({"/v1/completions"}, text_completion);
        post({"/completion", "/completions"}, native_completion);
        post({"/apply-template"}, apply_template);
        post({"/tokenize"}, tokenize);
        post({"/detokenize"}, detokenize);
    }

    models::ServedModel& loaded() const {
        if (model == nullptr) throw Loading();
        return *model;
    }

    std::optional<std::string> key_of(const httplib::Request& request) const {
        return keys_.accept(request.get_header_value("Authorization"), request.get_header_value("x-api-key"));
    }

    void get(std::initializer_list<const char*> paths, Json (*route)(const models::ServedModel&)) {
        for (const char* path : paths) {
            server_.Get(path, [this, route](const httplib::Request& request, httplib::Response& response) {
                if (!key_of(request)) throw InvalidKey();
                send(response, 200, route(loaded()));
            });
        }
    }

    template <class Answer>
    void post(std::initializer_list<const char*> paths, Answer (*route)(const Call&)) {
        // With a reader, the library leaves the body alone whatever its type: plain `curl -d` calls it a form.
        const auto handle = [this, route](const httplib::Request& request, httplib::Response& response,
                                          const httplib::ContentReader& read) {
            if (request.is_multipart_form_data()) throw InvalidInput("the body must be JSON, not a multipart form");
            const std::optional<std::string> key = key_of(request);
            std::string text;
            // A stranger's body is read too, or it would get a broken pipe instead of the refusal.
            const auto append = [&](const char* data, std::size_t size) {
                if (key) text.append(data, size);
                return true;
            };
            if (!read(append)) return;  // The library has set the status.
            if (!key) throw InvalidKey();
            const Json json = parse_json(text);
            const Field body(json, "");
            const std::string salt = body.text_or_empty("cache_salt");
            const Call call{.body = body,
                            .client = digest_of({*key, salt}),
                            .scope = keys_.scope_of(*key, salt),
                            .model = loaded(),
                            .responses = responses_};
            if constexpr (std::is_same_v<Answer, Exchange>) {
                deliver(route(call), request, response, heartbeat_seconds_);
            } else {
                send(response, 200, route(call));
            }
        };
        for (const char* path : paths) server_.Post(path, handle);
    }

    double heartbeat_seconds_;
    Keys keys_;
    ResponseStore responses_;
    httplib::Server server_;
    std::jthread thread_;
};

HttpServer::HttpServer(const std::string& host, int port, double heartbeat_seconds,
                       const std::vector<std::string>& keys)
    : listener_(std::make_unique<Listener>(host, port, heartbeat_seconds, keys)) {}

HttpServer::~HttpServer() = default;

void HttpServer::serve(models::ServedModel& model) { listener_->serve(model); }

int HttpServer::port() const { return listener_->port; }

}  // namespace reprise::api
