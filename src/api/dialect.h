// What an API has to provide to generate replies, and the pieces of JSON that the APIs share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/fields.h"
#include "models/served_model.h"

namespace reprise::api {

// A finished reply.
struct Reply {
    chat::Delta text;
    std::vector<models::Step> steps;
    models::End end;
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
    virtual Events step(int reply, const models::Step& step) = 0;
    // `all` has the ends of all replies once this is the last, and is empty before.
    virtual Events end(int reply, const models::End& end, const std::vector<Reply>& all) = 0;
    virtual Json failure(std::string_view message);
};

struct StreamOptions {
    explicit StreamOptions(const Field& body);

    bool stream;
    bool progress;
    bool timings_per_token;
    std::optional<double> heartbeat_seconds;
};

// A request that has been accepted, and is being computed.
struct Exchange {
    models::Replies replies;
    std::unique_ptr<Dialect> dialect;
    StreamOptions options;
};

inline constexpr std::string_view kBuildName = "reprise-" REPRISE_VERSION;

Json describe_progress(const scheduler::Progress& progress);
Json describe_timings(const scheduler::Report& report);
// The odds of those steps that have any.
Json describe_odds(std::span<const models::Step> steps, const engine::Vocabulary& vocabulary, bool sampled);
Json byte_values(std::string_view text);

// The frame of OpenAI's replies and chunks.
class OpenAiFrame {
public:
    OpenAiFrame(std::string model, int choices);

    Json wrap(std::string_view object, Json choices) const;
    // Adds `usage` and `timings`.
    void add_totals(Json& json, const std::vector<Reply>& replies) const;
    static const char* finish_reason(const models::End& end);

private:
    std::string id_;
    std::string model_;
    std::int64_t created_;
    int choices_;
};

}  // namespace reprise::api
