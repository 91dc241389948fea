#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::generate {

// Cuts streamed text at the first stop string. It holds back what may begin one, and half characters.
class StopFilter {
public:
    explicit StopFilter(std::vector<std::string> stops);

    // Returns the text that is safe to send.
    std::string feed(std::string_view text);
    // Returns what was held back.
    std::string finish();
    const std::optional<std::string>& met() const { return met_; }

private:
    std::vector<std::string> stops_;
    std::string pending_;
    std::optional<std::string> met_;
};

}  // namespace reprise::generate
