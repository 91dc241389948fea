#include "api/http/client.h"

#include <fmt/format.h>
#include <httplib.h>

#include "base/url.h"

namespace reprise::api {

std::optional<ClientReply> send_get(const ClientRequest& request) {
    const UrlParts url = split_url(request.url);
    httplib::Client client(url.scheme + url.authority);
    if (!client.is_valid()) throw std::runtime_error(fmt::format("{} is not a valid address", request.url));
    client.set_connection_timeout(std::chrono::seconds(8));
    client.set_read_timeout(request.timeout);
    if (!request.key.empty()) client.set_bearer_token_auth(request.key);
    const httplib::Params query(request.query.begin(), request.query.end());
    const httplib::Result result = client.Get(url.target, query, httplib::Headers());
    if (result) return ClientReply{result->status, result->body, result->get_header_value("Server") == "reprise"};
    if (result.error() == httplib::Error::Connection || result.error() == httplib::Error::ConnectionTimeout)
        return std::nullopt;
    throw std::runtime_error(fmt::format("no answer from {}: {}", request.url, httplib::to_string(result.error())));
}

}  // namespace reprise::api
