// The routes, without HTTP. They throw InvalidInput on a bad request.
#pragma once

#include <map>

#include "api/dialect.h"
#include "api/http/owner.h"
#include "api/openai/response_store.h"

namespace reprise::api {

using Parameters = std::map<std::string, std::string>;

// Empty if there is none.
inline std::string value_of(const Parameters& parameters, const std::string& name) {
    const auto found = parameters.find(name);
    return found == parameters.end() ? "" : found->second;
}

// An answer that is not JSON.
struct Document {
    std::string text;
    std::string type;
};

struct Call : Owner {
    Field body;   // An empty object for a GET.
    bool caches;  // False if the request, or --no-cache-prompt, asks that nothing of it be kept.
    serving::ServedModel& model;
    ResponseStore& responses;
    const Parameters& parameters;
    chat::Origin origin;
    double load_seconds;  // The request has waited this long for its model.

    bool is_cached() const { return caches && can_return; }
    explain::Caller caller() const {
        return {.tenant = tenant, .program = origin.program, .load_seconds = load_seconds};
    }
    // The same call, as if it had been sent with another body. The JSON must outlive the result.
    Call with_body(const Json& other) const {
        Call call = *this;
        call.body = {other, ""};
        return call;
    }
    std::string parameter(const std::string& name) const { return value_of(parameters, name); }
};

Exchange chat_completion(const Call& call);
Exchange create_message(const Call& call);
Exchange create_response(const Call& call);
Exchange text_completion(const Call& call);
Exchange native_completion(const Call& call);
Exchange infill(const Call& call);

Json count_chat_tokens(const Call& call);
Json count_message_tokens(const Call& call);
Json count_response_tokens(const Call& call);
Json apply_template(const Call& call);
Json tokenize(const Call& call);
Json detokenize(const Call& call);
Json create_embeddings(const Call& call);
Json native_embeddings(const Call& call);
Json rerank(const Call& call);
Json list_slots(const Call& call);
Json act_on_slot(const Call& call);

inline constexpr const char* kMetricsType = "text/plain; version=0.0.4";
Document metrics(const Call& call);

Json list_models(const serving::ServedModel& model);
Json properties(const serving::ServedModel& model);

}  // namespace reprise::api
