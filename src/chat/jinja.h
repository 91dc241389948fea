#pragma once

#include <memory>
#include <string>

struct RepriseJinja;

namespace reprise::chat {

// A compiled template. Threads may share it. Errors are InvalidInput.
class Jinja {
public:
    explicit Jinja(const std::string& source);

    // `variables` is a JSON object.
    std::string render(const std::string& variables) const;

private:
    std::unique_ptr<RepriseJinja, void (*)(RepriseJinja*)> compiled_;
};

}  // namespace reprise::chat
