// The checks that every request passes before routing, and the responses that refuse one.
#pragma once

#include <httplib.h>

#include <atomic>

#include "api/errors.h"
#include "api/http/keys.h"
#include "api/http/refusal_log.h"
#include "api/settings.h"

namespace reprise::api {

inline constexpr const char* kJsonType = "application/json; charset=utf-8";

void send_json(httplib::Response& response, const Json& body, int status = 200);

// Thread-safe.
class Gate {
public:
    // The settings are not owned, and must outlive the gate.
    explicit Gate(const Settings& settings) : settings_(settings), keys_(settings.keys), refusals_(settings) {}

    // These are for the hints that requests to other routes get.
    void set_routes(std::vector<Route> routes) { refusals_.set_routes(std::move(routes)); }
    // Installs the gate's handlers. The gate must outlive the server.
    void guard(httplib::Server& server) const;
    // From now on every request gets a 503.
    void close() { closed_ = true; }
    bool is_closed() const { return closed_; }

    const Keys& keys() const { return keys_; }
    // Returns the request's API key. Throws a Refusal if it has no valid one.
    std::string key_of(const httplib::Request& request) const;
    ErrorForm error_form(const httplib::Request& request) const;
    // Describes why a request is refused, and logs that.
    Failure note_refusal(const httplib::Request& request, const std::exception_ptr& thrown) const;

private:
    bool is_public(const httplib::Request& request) const;
    void check(const httplib::Request& request) const;
    // Whether the request may go on. Otherwise it has been answered.
    bool admit(const httplib::Request& request, httplib::Response& response) const;
    void refuse(const httplib::Request& request, httplib::Response& response, const std::exception_ptr& thrown) const;
    void refuse_route(const httplib::Request& request, httplib::Response& response) const;
    void explain_status(const httplib::Request& request, httplib::Response& response) const;
    void add_cors(const httplib::Request& request, httplib::Response& response) const;

    const Settings& settings_;
    Keys keys_;
    mutable RefusalLog refusals_;
    std::atomic<bool> closed_ = false;
};

}  // namespace reprise::api
