#include "api/http/gate.h"

#include <fmt/format.h>

#include "api/http/admission.h"
#include "api/http/cors.h"
#include "api/http/page.h"
#include "serving/catalog.h"

namespace reprise::api {
namespace {

using httplib::Request;
using httplib::Response;

// httplib reads the body of a GET whole, bypassing Admission's limits.
constexpr std::size_t kLargestBodyOfGet = std::size_t{64} << 10U;

// httplib matches routes with std::regex, which uses stack for each byte of the path.
constexpr std::size_t kLongestPath = 512;

std::string too_large() { return fmt::format("the body is too large: the limit is {} MiB", kLargestBody >> 20U); }

bool has_routes(std::string_view method) {
    return method == "GET" || method == "HEAD" || method == "POST" || method == "DELETE";
}

void check_size(const Request& request) {
    if (request.path.size() > kLongestPath)
        throw Refusal(414, fmt::format("the path is longer than {} bytes", kLongestPath));
    const std::size_t length = request.get_header_value_u64("Content-Length");
    if (length > kLargestBody) throw Refusal(413, too_large());
    if (request.method == "POST") return;
    if (!has_routes(request.method)) return;
    if (length > kLargestBodyOfGet || request.has_header("Transfer-Encoding") ||
        (length > 0 && request.has_header("Content-Encoding"))) {
        throw InvalidInput(fmt::format("a {} takes no body", request.method));
    }
}

}  // namespace

void send_json(Response& response, const Json& body, int status) {
    response.status = status;
    response.set_content(to_text(body), kJsonType);
}

void Gate::guard(httplib::Server& server) const {
    using Routing = httplib::Server::HandlerResponse;
    server.set_payload_max_length(kLargestBody);
    server.set_default_headers({{"Server", "reprise"}});
    server.set_expect_100_continue_handler([this](const Request& request, Response& response) {
        return admit(request, response) ? 100 : response.status;
    });
    server.set_pre_routing_handler([this](const Request& request, Response& response) {
        return admit(request, response) ? Routing::Unhandled : Routing::Handled;
    });
    server.set_exception_handler([this](const Request& request, Response& response, const std::exception_ptr& thrown) {
        refuse(request, response, thrown);
    });
    server.set_error_handler([this](const Request& request, Response& response) { explain_status(request, response); });
    server.set_post_routing_handler(
        [this](const Request& request, Response& response) { add_cors(request, response); });
}

std::string Gate::key_of(const Request& request) const {
    auto key = keys_.accept(request.get_header_value("Authorization"), request.get_header_value("x-api-key"));
    if (!key) throw Refusal(401, "Invalid API Key");
    return *std::move(key);
}

ErrorForm Gate::error_form(const Request& request) const {
    const std::string_view path = request.path;
    return error_form_at(path.starts_with(settings_.prefix) ? path.substr(settings_.prefix.size()) : path);
}

bool Gate::is_public(const Request& request) const {
    const auto is = [&](const char* path) { return request.path == settings_.prefix + path; };
    return request.method != "POST" && (is("/health") || is("/v1/health") || opens_page(settings_, request.path));
}

void Gate::check(const Request& request) const {
    if (!is_public(request)) key_of(request);
    if (closed_) throw serving::Unavailable(serving::kShuttingDown);
    check_size(request);
}

// httplib does not catch what these handlers throw. It discards a refused body after the reply.
bool Gate::admit(const Request& request, Response& response) const {
    if (request.method == "OPTIONS") {
        response.status = 200;
        return false;
    }
    try {
        check(request);
        if (has_routes(request.method)) return true;
        refuse_route(request, response);
        return false;
    } catch (const std::exception&) {
        refuse(request, response, std::current_exception());
        return false;
    }
}

Failure Gate::note_refusal(const Request& request, const std::exception_ptr& thrown) const {
    Failure failure = describe_failure(error_form(request), thrown);
    const bool is_routine = failure.status == 404 || (failure.status == 503 && request.method != "POST");
    if (!is_routine)
        refusals_.note_refusal(request.method, request.path,
                               failure.status == 401 ? "invalid API key" : failure.for_log);
    return failure;
}

void Gate::refuse(const Request& request, Response& response, const std::exception_ptr& thrown) const {
    const Failure failure = note_refusal(request, thrown);
    send_json(response, failure.body, failure.status);
    if (failure.status == 401) response.set_header("WWW-Authenticate", "Bearer");
    if (failure.status == 503) response.set_header("Retry-After", "1");
}

// The error has the form of the API that the client meant, so that the client can show it.
void Gate::refuse_route(const Request& request, Response& response) const {
    const auto [advice, meant] = refusals_.note_unknown_route(request.method, request.path);
    const std::string message =
        fmt::format("there is no route {} {}{}{}", request.method, request.path, advice.empty() ? "" : ". ", advice);
    send_json(response, describe_error(meant.empty() ? error_form(request) : error_form_at(meant), 404, message), 404);
}

// Adds a JSON body to errors that have none, like those that httplib raises itself.
void Gate::explain_status(const Request& request, Response& response) const {
    if (!response.body.empty()) return;
    if (response.status == 404) {
        refuse_route(request, response);
        return;
    }
    const std::string message = response.status == 413 ? too_large() : httplib::status_message(response.status);
    send_json(response, describe_error(error_form(request), response.status, message), response.status);
}

void Gate::add_cors(const Request& request, Response& response) const {
    std::optional<std::string> preflight;
    if (request.method == "OPTIONS") preflight = request.get_header_value("Access-Control-Request-Headers");
    for (const auto& [name, value] : cors_headers(settings_.cors, request.get_header_value("Origin"), preflight)) {
        response.set_header(name, value);
    }
}

}  // namespace reprise::api
