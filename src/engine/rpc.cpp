#include "engine/rpc.h"

#include <fmt/ranges.h>
#include <ggml-rpc.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <cstdlib>
#include <future>

#include "base/errors.h"
#include "base/text.h"
#include "engine/assertions.h"
#include "engine/runtime.h"

namespace reprise::engine {
namespace {

// ggml has no timeout, and a server greets its next client only when the one before has left.
constexpr std::chrono::seconds kGreetingTime{5};

// ggml's abort callback takes no user data, and its message does not always name the server.
std::string& meaning_of_failure() {
    static std::string meaning;
    return meaning;
}

[[noreturn]] void mark_failed(std::string_view cause) {
    spdlog::error("--rpc: {}: {}", meaning_of_failure(), cause);
    spdlog::default_logger()->flush();
    std::_Exit(1);
}

// The message is "FILE:LINE: CAUSE". ggml aborts if this returns.
void on_engine_abort(const char* text) {
    const std::string_view message = trim_right(text);
    if (contains(message, "ggml-rpc.cpp:")) mark_failed(message.substr(message.find(": ") + 2));
    on_failed_assertion(text);
}

}  // namespace

void add_rpc_servers(const std::vector<std::string>& servers) {
    if (servers.empty()) return;
    start();
    ggml_backend_reg_t backend = ggml_backend_reg_by_name("RPC");
    if (backend == nullptr) throw InvalidInput("--rpc: this llama.cpp has no RPC back end (see docs/machines.md)");
    const auto add_server = reinterpret_cast<decltype(&ggml_backend_rpc_add_server)>(
        ggml_backend_reg_get_proc_address(backend, "ggml_backend_rpc_add_server"));

    ggml_set_abort_callback(on_engine_abort);
    for (const std::string& server : servers) {
        meaning_of_failure() = fmt::format("no ggml-rpc-server of protocol {}.{} answers at {}",
                                           RPC_PROTO_MAJOR_VERSION, RPC_PROTO_MINOR_VERSION, server);
        auto greeted = std::async(std::launch::async, add_server, server.c_str());
        if (greeted.wait_for(kGreetingTime) == std::future_status::timeout)
            mark_failed(fmt::format("{} seconds have passed; it may be serving another client", kGreetingTime.count()));
        ggml_backend_reg_t devices = greeted.get();
        if (devices == nullptr) throw InvalidInput(fmt::format("--rpc: the server at {} has no device", server));
        ggml_backend_register(devices);
    }
    meaning_of_failure() = fmt::format("stopping, because the server at {} is lost", fmt::join(servers, " or "));
}

}  // namespace reprise::engine
