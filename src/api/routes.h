// The routes, without HTTP. They throw InvalidInput on a bad request.
#pragma once

#include "api/dialect.h"

namespace reprise::api {

Exchange chat_completion(const Field& body, models::ServedModel& model);
Exchange text_completion(const Field& body, models::ServedModel& model);
Exchange native_completion(const Field& body, models::ServedModel& model);

Json apply_template(const Field& body, const models::ServedModel& model);
Json tokenize(const Field& body, const models::ServedModel& model);
Json detokenize(const Field& body, const models::ServedModel& model);

Json list_models(const models::ServedModel& model);
Json properties(const models::ServedModel& model);

}  // namespace reprise::api
