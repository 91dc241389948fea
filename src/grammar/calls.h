#pragma once

#include "chat/reply_format.h"
#include "grammar/lark.h"

namespace reprise::grammar {

// An expression for a call to one of `functions`, or for several calls, with arguments that fit their schemas.
std::string describe_calls(Lark& lark, const chat::CallFormat& format, const std::vector<Json>& functions,
                           bool parallel);

}  // namespace reprise::grammar
