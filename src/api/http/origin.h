#pragma once

#include "chat/origin.h"

namespace httplib {
struct Request;
}

namespace reprise::api {

// Reads what the headers say. The body may say more of the person.
chat::Origin origin_of(const httplib::Request& request);

}  // namespace reprise::api
