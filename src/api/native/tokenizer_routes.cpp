#include "api/reply_json.h"
#include "api/reply_settings.h"
#include "api/routes.h"

namespace reprise::api {
namespace {

// The JSON answer takes many times the memory of the text.
constexpr std::size_t kLongestTextMiB = 8;
constexpr std::size_t kMaxPieces = 1'000'000;

// A piece that is not whole characters is given as byte values.
Json describe_piece(const std::string& piece) { return as_sent(piece) == piece ? Json(piece) : byte_values(piece); }

}  // namespace

Json tokenize(const Call& call) {
    const Field& body = call.body;
    const serving::ServedModel& model = call.model;
    const engine::Vocabulary& vocabulary = model.vocabulary();
    if (body.at("content").text().size() > kLongestTextMiB << 20U)
        body.at("content").reject("is longer than " + std::to_string(kLongestTextMiB) + " MiB");
    const Tokens tokens = vocabulary.tokenize(
        body.at("content").text(), {.add = body.flag("add_special", false), .parse = body.flag("parse_special", true)});
    if (!body.flag("with_pieces", false)) return {{"tokens", tokens}};
    if (tokens.size() > kMaxPieces)
        body.at("with_pieces").reject("is for at most " + std::to_string(kMaxPieces) + " tokens");
    Json pieces = Json::array();
    for (const Token token : tokens)
        pieces.push_back({{"id", token}, {"piece", describe_piece(vocabulary.piece(token))}});
    return {{"tokens", std::move(pieces)}};
}

Json detokenize(const Call& call) {
    const Field& body = call.body;
    const serving::ServedModel& model = call.model;
    Tokens tokens;
    for (const Field& item : body.at("tokens").items()) tokens.push_back(read_token(item, model.vocabulary()));
    return {{"content", model.vocabulary().text(tokens)}};
}

}  // namespace reprise::api
