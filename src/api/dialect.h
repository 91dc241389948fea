// What an API has to provide to generate replies.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/errors.h"
#include "api/fields.h"
#include "serving/served_model.h"

namespace reprise::api {

// A finished reply.
struct Reply {
    chat::Delta text;
    std::vector<generate::SampledToken> steps;
    generate::End end;
};

using Events = std::vector<Json>;

// Braces around one value could also make a JSON array.
inline Events only(Json event) {
    Events events;
    events.push_back(std::move(event));
    return events;
}

enum class Framing : std::uint8_t {
    plain,
    with_done,  // "[DONE]" comes last.
    named,      // Each event is named after its `type`.
};

// Translates reply events into one API's JSON.
class Dialect {
public:
    virtual ~Dialect() = default;

    virtual Json whole(const std::vector<Reply>& replies) = 0;

    // The rest is for streams.
    virtual Framing framing() const = 0;
    virtual Events begin() { return {}; }
    // At each report on the prompt, the first of which comes when the request leaves the queue.
    virtual Events admit(const scheduler::Progress& /*progress*/) { return {}; }
    // An event that says nothing, to which the report is added.
    virtual Json progress(int reply, const scheduler::Progress& /*progress*/) { return heartbeat(reply); }
    // Clients and proxies drop a stream that stays silent during a long prompt. Null: a comment will do.
    virtual Json heartbeat(int /*reply*/) { return {}; }
    virtual Events step(int reply, const generate::SampledToken& step) = 0;
    // `all` has the ends of all replies once this is the last, and is empty before.
    virtual Events end(int reply, const generate::End& end, const std::vector<Reply>& all) = 0;
    virtual Json failure(std::string_view message) { return describe_error(ErrorForm::llama_server, 500, message); }
};

// A request that has been accepted, and is being computed.
struct Exchange {
    serving::Replies replies;
    std::unique_ptr<Dialect> dialect;
};

inline constexpr std::string_view kBuildName = "reprise-" REPRISE_VERSION;

}  // namespace reprise::api
