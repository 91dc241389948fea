// Each API's form of an error.
#pragma once

#include <string>
#include <string_view>

#include "base/errors.h"
#include "chat/json.h"
#include "prompt/prompt_maker.h"

namespace reprise::api {

// A refusal that clients of the Responses API know by a code.
class Coded : public InvalidInput {
public:
    Coded(const std::string& message, const char* error_code) : InvalidInput(message), code(error_code) {}

    const char* code;
};

enum class ErrorForm : std::uint8_t { llama_server, messages, responses };

ErrorForm error_form_at(std::string_view path);

Json describe_error(ErrorForm form, int status, std::string_view message);
// For a 400.
Json describe_refusal(ErrorForm form, const InvalidInput& error);

}  // namespace reprise::api
