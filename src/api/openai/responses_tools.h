// The Responses API has several kinds of tool, in namespaces. Templates know only a flat list of functions.
#pragma once

#include <cstdint>
#include <map>

#include "api/chat_fields.h"

namespace reprise::api {

// The tool, as the client declared it, that one of those functions stands for.
struct ToolOrigin {
    enum class Kind : std::uint8_t {
        function,
        custom,  // It takes one text, which the model writes as the argument `input`.
        search,  // It finds more tools.
    };

    std::string name;
    std::string space;
    Kind kind = Kind::function;
};
using ToolOrigins = std::map<std::string, ToolOrigin>;

inline constexpr const char* kToolSearch = "tool_search";

// The function that a call or a choice refers to.
std::string flat_name(const Field& reference);

class ResponsesTools {
public:
    void add_listed(const Field& tools);
    // For tools that arrive in mid-conversation. Returns their definitions, for a message there.
    std::string add_late(const Field& tools);

    const ToolList& listed() const { return listed_; }
    const ToolList& all() const { return all_; }
    const ToolOrigins& origins() const { return origins_; }

private:
    void add_each(const Field& tools, ToolList& list);
    void add(const Field& tool, const std::string& space, ToolList& list);

    ToolList listed_;
    ToolList all_;
    ToolOrigins origins_;
};

}  // namespace reprise::api
