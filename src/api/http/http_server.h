#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "api/settings.h"
#include "serving/catalog.h"

namespace reprise::api {

// Listens from its construction, on threads of its own, and answers 503 until the catalog is ready.
class HttpServer {
public:
    // Throws InvalidInput if it cannot bind. The catalog must outlive it.
    HttpServer(const Settings& settings, serving::Catalog& catalog);
    // Waits for the requests in progress: stop the models first.
    ~HttpServer();

    std::vector<std::string> addresses() const;
    // Refuses new requests, and returns once those in progress have ended or the time is up.
    void drain(std::chrono::milliseconds timeout);

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace reprise::api
