#include "chat/jinja.h"

#include <reprise_rust.h>

#include "base/errors.h"

namespace reprise::chat {
namespace {

RepriseJinja* compile(const std::string& source) {
    std::string reason;
    RepriseJinja* compiled = reprise_jinja_compile(source.data(), source.size(), reprise_assign_to_string, &reason);
    if (compiled == nullptr) throw InvalidInput("the chat template does not compile: " + reason);
    return compiled;
}

}  // namespace

Jinja::Jinja(const std::string& source) : compiled_(compile(source), reprise_jinja_free) {}

std::string Jinja::render(const Json& variables) const {
    const std::vector<std::uint8_t> packed = Json::to_msgpack(variables);
    std::string text;
    if (!reprise_jinja_render(compiled_.get(), packed.data(), packed.size(), reprise_assign_to_string, &text)) {
        throw InvalidInput("the chat template refused the messages: " + text);
    }
    return text;
}

}  // namespace reprise::chat
