#include "api/http/owner.h"

#include <httplib.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace reprise::api {
namespace {

using httplib::Request;

// Browsers send this origin for a file on disk, and for a sandboxed frame, which any site can make.
constexpr std::string_view kOpaque = "null";

std::string lower_header(const Request& request, const char* name) {
    return lower_case(request.get_header_value(name));
}

// The port is left out, so that a cache outlives a move to another one.
std::string_view name_in(std::string_view host) {
    if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
    return host.substr(0, host.find(':'));
}

// Whether the client is on this machine, and no proxy header says that it was forwarded.
bool is_near(const Request& request) {
    const std::string& peer = request.remote_addr;  // It is empty on a Unix socket.
    const std::array marks_of_proxies = {"X-Forwarded-For", "X-Forwarded-Host", "Forwarded", "X-Real-IP", "Via"};
    return (peer.empty() || is_loopback(peer)) &&
           std::ranges::none_of(marks_of_proxies, [&](const char* name) { return request.has_header(name); });
}

// Any site can point a name of its own at this machine (DNS rebinding), so no other name counts.
bool names_this_machine(const Request& request, std::string_view host) {
    const std::string_view name = name_in(host);
    const bool is_socket_path = request.remote_addr.empty() && (contains(host, "/") || name.ends_with(".sock"));
    return name.empty() || is_loopback(name) || name == "0.0.0.0" || name == "::" || is_socket_path;
}

// Hashes the client's address and all proxy headers. A client can add to those headers, but cannot remove what a proxy
// adds, and so cannot impersonate another.
Digest sender_of(const Request& request) {
    Digest sender = digest_of({is_loopback(request.remote_addr) ? "" : request.remote_addr});
    for (const char* name : {"X-Forwarded-For", "X-Real-IP", "Forwarded"}) {
        for (std::size_t i = 0; i < request.get_header_value_count(name); ++i)
            sender = digest_of({sender, name, request.get_header_value(name, "", i)});
    }
    return sender;
}

// Hashes how the server was reached, and from where. Empty for a local client.
Digest way_of(const Request& request) {
    const std::string host = lower_header(request, "Host");
    const bool is_from_here = is_near(request);
    if (is_from_here && names_this_machine(request, host)) return {};
    const std::string before_proxy = lower_header(request, "X-Forwarded-Host");
    return digest_of({is_from_here ? "near" : "far", sender_of(request), name_in(host), before_proxy});
}

// The origin of the page that sent the request. It is empty for the server's own page, and for other programs.
std::string site_of(const Request& request, bool is_local) {
    const std::string origin = lower_header(request, "Origin");
    // A page cannot set this header. Browsers send it only to loopback and over HTTPS.
    const std::string relation = lower_header(request, "Sec-Fetch-Site");
    const bool is_foreign = relation == "cross-site" || relation == "same-site";
    // A page that embeds a route as an image or a script sends no origin.
    if (origin.empty()) return std::string(is_foreign && request.method != "POST" ? kOpaque : "");
    // A proxy may have changed the host. If it has made it a loopback one, its users must not pass for local.
    if (relation == "same-origin" && (!is_local || origin == kOpaque)) return "";
    const auto is_at = [&](const char* header) {
        const std::string host = lower_header(request, header);
        return origin == "http://" + host || origin == "https://" + host;
    };
    return !is_foreign && (is_at("Host") || is_at("X-Forwarded-Host")) ? "" : origin;
}

}  // namespace

bool is_loopback(std::string_view host) {
    constexpr std::string_view kMapped = "::ffff:";
    if (host.starts_with(kMapped)) host.remove_prefix(kMapped.size());
    const bool is_numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
    return host == "localhost" || host == "::1" || (is_numeric && host.starts_with("127."));
}

// These digests are part of the on-disk format: changing them would orphan the stored cache.
Owner owner_of(const Request& request, const Credentials& credentials) {
    const auto& [key, is_checked, salt] = credentials;
    const Digest client = digest_of({key, salt});
    if (is_checked) return {.scope = client, .client = client, .receiver = client, .tenant = digest_of({key})};

    // Clients of an open server make keys up, and would lose the prefixes that they share if a scope had the key.
    const Digest way = way_of(request);
    const std::string site = site_of(request, way.empty());
    if (way.empty() && site.empty())
        return {.scope = salt.empty() ? Scope() : digest_of({"", salt}), .client = client, .receiver = client};

    const bool can_return = site != kOpaque || !salt.empty();
    const std::string secret = can_return ? salt : random_word(32);
    return {.scope = digest_of({"", secret, way, site}),
            .client = digest_of({key, secret, way, site}),
            .receiver = digest_of({key, salt, way, site}),
            .tenant = "guests",
            .is_guest = true,
            .can_return = can_return,
            .may_read_prompts = way.empty() || !salt.empty()};
}

}  // namespace reprise::api
