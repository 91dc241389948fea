// The devices of other machines, through ggml's RPC back end.
#pragma once

#include <string>
#include <vector>

namespace reprise::engine {

// Adds the devices of each HOST:PORT to this process's GPUs. Call it once, before any model loads. Throws InvalidInput.
// ggml cannot go on without a server: if one fails, now or later, the cause is logged and the process exits with 1.
void add_rpc_servers(const std::vector<std::string>& servers);

}  // namespace reprise::engine
