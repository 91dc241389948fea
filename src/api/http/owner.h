// Decides who owns a request, and so its cache scope. No other code uses keys, salts or addresses for that.
#pragma once

#include <string>
#include <string_view>

#include "types/scope.h"

namespace httplib {
struct Request;
}

namespace reprise::api {

struct Owner {
    Scope scope;
    // These two also depend on a key that the server does not check.
    Digest client;    // Keys the recalled replies and tools.
    Digest receiver;  // Keys the stored responses.
    // It is the same for all scopes of one key, and for all guests. Tenants share the room for request records equally.
    Digest tenant;
    // A guest has no valid key, and is remote, proxied or a page from another site. It sees no statistics that other
    // clients' requests affect, and cannot reach their files.
    bool is_guest = false;
    // False for a guest that cannot be told from others of its kind. Its scope lasts for this one request.
    bool can_return = true;
    // False where strangers may share a scope, as all do who come from one address without a key.
    bool may_read_prompts = true;
};

struct Credentials {
    std::string key;
    bool is_checked = false;  // Whether the server has keys, and this is one of them.
    std::string salt;
};

Owner owner_of(const httplib::Request& request, const Credentials& credentials);

// Whether an address, or a host's name without brackets and port, can only mean this machine.
bool is_loopback(std::string_view host);

}  // namespace reprise::api
