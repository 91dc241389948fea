// The pieces of JSON that the dialects share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "api/dialect.h"

namespace reprise::api {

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
