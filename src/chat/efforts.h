#pragma once

#include <functional>
#include <string>
#include <vector>

#include "chat/json.h"

namespace reprise::chat {

// The levels of `reasoning_effort` that a template takes. Clients have scales of their own.
class Efforts {
public:
    // Takes any level.
    Efforts() = default;
    // `takes` says whether the template renders with the variables of a JSON object.
    explicit Efforts(const std::function<bool(const std::string&)>& takes);

    // Replaces a level that the template would refuse by the nearest that it takes, or by the higher of two.
    void adjust(Json& variables) const;

private:
    std::vector<int> taken_;  // Places on the scale, from the highest.
};

}  // namespace reprise::chat
