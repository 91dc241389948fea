#pragma once

#include <memory>
#include <string>

#include "chat/json.h"

struct RepriseJinja;

namespace reprise::chat {

// A compiled template. Thread-safe. Errors are InvalidInput.
class Jinja {
public:
    explicit Jinja(const std::string& source);

    // `variables` is an object. In its texts, bytes that are not UTF-8 become U+FFFD.
    std::string render(const Json& variables) const;

private:
    std::unique_ptr<RepriseJinja, void (*)(RepriseJinja*)> compiled_;
};

}  // namespace reprise::chat
