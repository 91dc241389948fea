// The routes, without HTTP. They throw InvalidInput on a bad request.
#pragma once

#include "api/dialect.h"
#include "api/response_store.h"

namespace reprise::api {

// A POST.
struct Call {
    Field body;
    Digest client;  // Of the key, checked or not, and the salt. It keeps clients' replies apart.
    Scope scope;
    models::ServedModel& model;
    ResponseStore& responses;
};

Exchange chat_completion(const Call& call);
Exchange create_message(const Call& call);
Exchange create_response(const Call& call);
Exchange text_completion(const Call& call);
Exchange native_completion(const Call& call);

Json count_message_tokens(const Call& call);
Json count_response_tokens(const Call& call);
Json apply_template(const Call& call);
Json tokenize(const Call& call);
Json detokenize(const Call& call);

Json list_models(const models::ServedModel& model);
Json properties(const models::ServedModel& model);

}  // namespace reprise::api
