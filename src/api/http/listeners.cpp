#include "api/http/listeners.h"

#include <httplib.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "api/http/owner.h"
#include "base/errors.h"
#include "base/os.h"
#include "base/text.h"

namespace reprise::api {
namespace {

// Each connection holds a thread, even while queued. These extra threads serve idle and refused connections.
constexpr std::size_t kSpareThreads = 512;

bool is_socket_file(const std::string& host) { return host.ends_with(".sock"); }

std::unique_ptr<httplib::Server> make_server(const Settings& settings) {
    const std::string key = settings.tls_key.string();
    const std::string certificate = settings.tls_certificate.string();
    if (key.empty() && certificate.empty()) return std::make_unique<httplib::Server>();
    if (key.empty() || certificate.empty()) throw InvalidInput("TLS needs both --ssl-key-file and --ssl-cert-file");
    auto server = std::make_unique<httplib::SSLServer>(certificate.c_str(), key.c_str());
    if (!server->is_valid()) {
        throw InvalidInput(
            fmt::format("--ssl-cert-file {} and --ssl-key-file {} must be readable PEM files that belong together",
                        certificate, key));
    }
    return server;
}

// A server that was killed leaves its socket's file behind.
void remove_if_stale(const std::string& path) {
    std::error_code ignored;
    if (!std::filesystem::is_socket(path, ignored)) return;
    httplib::Client client(path, 80);
    client.set_address_family(AF_UNIX);
    client.set_read_timeout(std::chrono::seconds(1));
    if (client.Get("/health").error() == httplib::Error::Connection) std::filesystem::remove(path, ignored);
}

}  // namespace

class Listeners::Listener {
public:
    Listener(const Settings& settings, std::string host, int port, const std::function<void(httplib::Server&)>& prepare)
        : server_(make_server(settings)), host_(std::move(host)), port_(port) {
        configure(settings);
        prepare(*server_);
        server_->set_socket_options([shares = settings.shares_port](socket_t created) {
            os::reuse_address(static_cast<os::Socket>(created));
            if (shares) httplib::default_socket_options(created);
        });
        if (is_socket_file(host_)) {
            bind_file();
            address_ = "unix://" + host_;
        } else {
            bind_port();
            address_ = fmt::format("{}://{}:{}{}", settings.tls_key.empty() ? "http" : "https",
                                   contains(host_, ":") ? "[" + host_ + "]" : host_, port_, settings.prefix);
        }
        thread_ = std::jthread([this] { server_->listen_after_bind(); });
        server_->wait_until_ready();
    }

    ~Listener() {
        server_->stop();
        std::error_code ignored;
        if (is_socket_file(host_)) std::filesystem::remove(host_, ignored);
    }

    int port() const { return port_; }
    const std::string& address() const { return address_; }

private:
    void configure(const Settings& settings) {
        const std::size_t idle = settings.idle_threads;
        const std::size_t most = idle + settings.max_requests + kSpareThreads;
        server_->new_task_queue = [idle, most] { return new httplib::ThreadPool(idle, most); };
        server_->set_tcp_nodelay(!is_socket_file(host_));
        // A dual-stack "::" would also take the port on every IPv4 address.
        server_->set_ipv6_v6only(std::ranges::count_if(settings.hosts, std::not_fn(is_socket_file)) > 1);
        server_->set_read_timeout(std::chrono::seconds(settings.timeout_seconds));
        server_->set_write_timeout(std::chrono::seconds(settings.timeout_seconds));
    }

    void bind_file() {
        remove_if_stale(host_);
        server_->set_address_family(AF_UNIX);
        if (!server_->bind_to_port(host_, 1)) {  // httplib wants a port, and ignores it.
            throw InvalidInput(fmt::format("cannot listen on {}: it is in use, too long, or cannot be made", host_));
        }
    }

    void bind_port() {
        const int wanted = port_;
        if (wanted == 0) port_ = server_->bind_to_any_port(host_);
        if (port_ < 0 || (wanted != 0 && !server_->bind_to_port(host_, port_))) {
            throw InvalidInput(
                fmt::format("cannot listen on {} port {}: it is in use, or not this machine's", host_, wanted));
        }
    }

    std::unique_ptr<httplib::Server> server_;
    std::string host_;
    int port_;
    std::string address_;
    std::jthread thread_;
};

Listeners::Listeners(const Settings& settings, const std::function<void(httplib::Server&)>& prepare) {
    int port = settings.port;
    for (const std::string& host : settings.hosts) {
        if (settings.keys.empty() && !is_socket_file(host) && !is_loopback(host)) {
            spdlog::warn("anyone who can reach {} may use this server and its cache: give --api-key", host);
        }
        port = listeners_.emplace_back(std::make_unique<Listener>(settings, host, port, prepare))->port();
    }
}

Listeners::~Listeners() = default;

std::vector<std::string> Listeners::addresses() const {
    std::vector<std::string> all;
    all.reserve(listeners_.size());
    for (const auto& listener : listeners_) all.push_back(listener->address());
    return all;
}

}  // namespace reprise::api
