#include "chat/efforts.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "types/token.h"

namespace reprise::chat {
namespace {

constexpr const char* kEffort = "reasoning_effort";
constexpr std::array<std::string_view, 8> kScale = {"none", "minimal", "low", "medium",
                                                    "high", "xhigh",   "max", "ultra"};

}  // namespace

Efforts::Efforts(const std::function<bool(const std::string&)>& takes) {
    for (int level = count(kScale) - 1; level >= 0; --level) {
        if (takes(to_text({{kEffort, kScale.at(level)}}))) taken_.push_back(level);
    }
}

void Efforts::adjust(Json& variables) const {
    const auto given = variables.find(kEffort);
    if (taken_.empty() || given == variables.end() || !given->is_string()) return;
    const auto level = static_cast<int>(std::ranges::find(kScale, given->get<std::string>()) - kScale.begin());
    if (level == count(kScale)) return;  // It may be a word of the template's own.
    // To turn the reasoning off is not near any request for some.
    const auto distance = [&](int other) { return other == 0 && level > 0 ? count(kScale) : std::abs(other - level); };
    *given = kScale.at(*std::ranges::min_element(taken_, {}, distance));
}

}  // namespace reprise::chat
