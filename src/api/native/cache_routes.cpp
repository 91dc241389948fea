// What the cache holds for a caller, and what it did with that caller's requests.

#include <algorithm>
#include <array>

#include "api/reply_json.h"
#include "api/routes.h"
#include "base/numbers.h"
#include "base/text.h"

namespace reprise::api {
namespace {

Json to_json(const explain::Explanation& explanation, bool with_text) {
    const explain::Wording wording = explain::wording_of(explanation.cause);
    const explain::Quotes quotes = with_text ? explanation.quotes : explain::Quotes();
    return {{"cause", wording.name},
            {"summary", wording.summary},
            {"advice", explanation.advice},
            {"message", explanation.message ? Json(*explanation.message) : Json()},
            {"role", explanation.role.empty() ? Json() : Json(explanation.role)},
            {"token", explanation.token},
            {"shared", quotes.shared},
            {"was", quotes.was},
            {"now", quotes.now},
            {"tokens", explanation.tokens},
            {"seconds", explanation.seconds}};
}

// The log's numbers would tell a guest how many requests others have sent.
std::uint64_t id_of(const explain::Record& record, const Owner& owner) {
    return owner.is_guest ? record.number : record.report.id;
}

Json to_json(const explain::Record& record, const Owner& owner) {
    const scheduler::Report& report = record.report;
    return {{"id", id_of(record, owner)},
            {"time", record.time},
            {"prompt", report.prompt},
            {"reused", report.reused},
            {"computed", report.computed},
            {"wasted", report.wasted()},
            {"ahead", report.ahead},
            {"generated", report.generated},
            {"prompt_seconds", report.prompt_seconds},
            {"reply_seconds", report.reply_seconds},
            {"drafted", report.drafted},
            {"accepted", report.accepted},
            {"deferred", record.deferral ? describe_deferral(*record.deferral) : Json()},
            {"explanation", record.explanation ? to_json(*record.explanation, owner.may_read_prompts) : Json()}};
}

const char* name_of(cache::Location place) {
    constexpr std::array kNames = {"live", "ram", "disk", "evicted"};
    return kNames.at(static_cast<std::size_t>(place));
}

// The bytes in use are those of all owners. Their growth would tell a guest how long others' prompts are.
Json tree_json(const Json& nodes, const serving::ModelRunner::CacheView& view, bool hides_use) {
    return {{"nodes", nodes},
            {"omitted", view.snapshot.omitted},
            {"hides_use", hides_use},
            {"ram", {{"used", hides_use ? 0 : view.ram.used}, {"budget", view.ram.budget}}},
            {"disk", {{"used", hides_use ? 0 : view.disk.used}, {"budget", view.disk.budget}}}};
}

}  // namespace

Json no_cache_requests() { return {{"requests", Json::array()}}; }

Json cache_requests(const Call& call) {
    const std::string given = call.parameter("after");
    const auto after = as_number<std::uint64_t>(given.empty() ? "0" : given);
    if (!after) throw InvalidInput("'after' must be the id of a request");
    Json answer = no_cache_requests();
    const std::vector<explain::Record> records = call.model.request_log().records(call.scope);
    const auto known = std::ranges::find(records, *after, [&](const auto& record) { return id_of(record, call); });
    for (auto next = known == records.end() ? records.begin() : known + 1; next != records.end(); ++next)
        answer["requests"].push_back(to_json(*next, call));
    return answer;
}

Json no_cache_tree() { return tree_json(Json::array(), {}, false); }

Json cache_tree(const Call& call) {
    const serving::ModelRunner::CacheView view = call.model.view_cache(call.scope);
    Json nodes = Json::array();
    for (const cache::TreeSnapshot::Run& run : view.snapshot.runs) {
        const std::string text = call.may_read_prompts ? call.model.vocabulary().text(run.first_tokens) : "";
        nodes.push_back(
            {{"id", nodes.size() + 1},
             {"parent", run.parent},
             {"begin", run.begin},
             {"end", run.end},
             {"rows", name_of(run.kv)},
             {"checkpoint", run.checkpoint == cache::Location::nowhere ? Json() : Json(name_of(run.checkpoint))},
             {"text", whole_characters(text)}});
    }
    return tree_json(nodes, view, call.is_guest);
}

}  // namespace reprise::api
