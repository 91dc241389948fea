// The fields that every generating route shares, to and from JSON.
#pragma once

#include "api/fields.h"
#include "models/served_model.h"

namespace reprise::api {

inline constexpr int kMostReplies = 128;

models::ReplySettings read_reply_settings(const Field& body, const models::ServedModel& model);
Json describe_settings(const models::ReplySettings& settings, bool stream);

Token read_token(const Field& field, const engine::Vocabulary& vocabulary);

}  // namespace reprise::api
