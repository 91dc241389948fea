#pragma once

#include "chat/origin.h"

namespace httplib {
struct Request;
}

namespace reprise::api {

// Reads what the headers say. The person is named in the body, and is left empty.
chat::Origin origin_of(const httplib::Request& request);

}  // namespace reprise::api
