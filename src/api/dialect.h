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

// Translates reply events into one API's JSON.
class Dialect {
public:
    virtual ~Dialect() = default;

    virtual Json whole(const std::vector<Reply>& replies) const = 0;

    // These give the chunks of a stream.
    virtual Json progress(int reply, const scheduler::Progress& progress) const = 0;
    virtual std::vector<Json> step(int reply, const models::Step& step) = 0;
    // `all` has the ends of all replies once this is the last, and is empty before.
    virtual std::vector<Json> end(int reply, const models::End& end, const std::vector<Reply>& all) = 0;
    virtual bool closes_with_done() const = 0;
};

struct StreamOptions {
    explicit StreamOptions(const Field& body);

    bool stream;
    bool progress;
    bool timings_per_token;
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
