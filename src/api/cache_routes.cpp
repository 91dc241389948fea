// What the cache holds for a caller, and what it did with that caller's requests.

#include <array>

#include "api/routes.h"
#include "base/numbers.h"
#include "base/text.h"

namespace reprise::api {
namespace {

Json to_json(const explain::Explanation& explanation, bool with_text) {
    const explain::Wording wording = wording_of(explanation.cause);
    const explain::Quotes quotes = with_text ? explanation.quotes : explain::Quotes();
    return {{"cause", wording.name},
            {"summary", wording.summary},
            {"advice", wording.advice},
            {"message", explanation.message ? Json(*explanation.message) : Json()},
            {"role", explanation.message ? Json(explanation.role) : Json()},
            {"token", explanation.token},
            {"shared", quotes.shared},
            {"was", quotes.was},
            {"now", quotes.now},
            {"tokens", explanation.tokens},
            {"seconds", explanation.seconds}};
}

Json to_json(const models::Record& record, bool with_text) {
    const scheduler::Report& report = record.report;
    return {{"id", report.id},
            {"time", record.time},
            {"prompt", report.prompt},
            {"reused", report.reused},
            {"computed", report.computed},
            {"wasted", report.wasted()},
            {"generated", report.generated},
            {"prompt_seconds", report.prompt_seconds},
            {"reply_seconds", report.reply_seconds},
            {"drafted", report.drafted},
            {"accepted", report.accepted},
            {"explanation", record.explanation ? to_json(*record.explanation, with_text) : Json()}};
}

const char* name_of(cache::Place place) {
    constexpr std::array kNames = {"live", "ram", "disk", "evicted"};
    return kNames.at(static_cast<std::size_t>(place));
}

Json tree_json(const Json& nodes, const models::Runner::CacheView& view) {
    return {{"nodes", nodes},
            {"omitted", view.survey.omitted},
            {"ram", {{"used", view.ram.used}, {"budget", view.ram.budget}}},
            {"disk", {{"used", view.disk.used}, {"budget", view.disk.budget}}}};
}

}  // namespace

Json no_cache_requests() { return {{"requests", Json::array()}}; }

Json cache_requests(const Call& call) {
    const std::string given = call.parameter("after");
    const auto after = as_number<std::uint64_t>(given.empty() ? "0" : given);
    if (!after) throw InvalidInput("'after' must be the id of a request");
    Json answer = no_cache_requests();
    for (const models::Record& record : call.model.journal().records(call.scope, *after))
        answer["requests"].push_back(to_json(record, call.may_read_prompts));
    return answer;
}

Json no_cache_tree() { return tree_json(Json::array(), {}); }

Json cache_tree(const Call& call) {
    const models::Runner::CacheView view = call.model.view_cache(call.scope);
    Json nodes = Json::array();
    for (const cache::Survey::Run& run : view.survey.runs) {
        const std::string text = call.may_read_prompts ? call.model.vocabulary().text(run.first_tokens) : "";
        nodes.push_back(
            {{"id", nodes.size() + 1},
             {"parent", run.parent},
             {"begin", run.begin},
             {"end", run.end},
             {"rows", name_of(run.rows)},
             {"checkpoint", run.checkpoint == cache::Place::nowhere ? Json() : Json(name_of(run.checkpoint))},
             {"text", whole_characters(text)}});
    }
    return tree_json(nodes, view);
}

}  // namespace reprise::api
