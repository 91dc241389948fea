#pragma once

#include <memory>
#include <string>
#include <vector>

#include "models/served_model.h"

namespace reprise::api {

// Listens from its construction, on threads of its own, and answers 503 until it has a model.
class HttpServer {
public:
    // Throws InvalidInput if it cannot bind. Port 0 takes any free one. Without keys, it answers anyone.
    HttpServer(const std::string& host, int port, double heartbeat_seconds, const std::vector<std::string>& keys);
    // Waits for the requests in progress: stop the model first.
    ~HttpServer();

    // The model must outlive the server.
    void serve(models::ServedModel& model);
    int port() const;

private:
    class Listener;
    std::unique_ptr<Listener> listener_;
};

}  // namespace reprise::api
