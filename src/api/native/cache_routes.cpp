#include "api/native/cache_routes.h"

#include <algorithm>
#include <array>

#include "api/native/catalog_routes.h"
#include "api/reply_json.h"
#include "base/numbers.h"
#include "base/text.h"
#include "chat/schema.h"

namespace reprise::api {
namespace {

constexpr int kTokensOfNodeText = 12;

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

const char* outcome_of(const scheduler::Report& report) {
    if (report.error) return "failed";
    return report.cancelled ? "cancelled" : "finished";
}

Json to_json(const explain::Record& record, const Owner& owner) {
    const scheduler::Report& report = record.report;
    return {{"id", id_of(record, owner)},
            {"time", record.time},
            {"outcome", outcome_of(report)},
            {"conversation", record.conversation == 0 ? Json() : Json(record.conversation)},
            {"is_side_request", record.is_side_request},
            {"prompt", report.prompt},
            {"reused", report.reused},
            {"computed", report.computed},
            {"wasted", report.wasted()},
            {"ahead", report.ahead},
            {"generated", report.generated},
            {"load_seconds", record.load_seconds},
            {"wait_seconds", report.queue_seconds},
            {"prompt_seconds", report.prompt_seconds},
            {"reply_seconds", report.reply_seconds},
            {"saved_seconds", record.saved_seconds},
            {"drafted", report.drafted},
            {"accepted", report.accepted},
            {"deferred", record.deferral ? describe_deferral(*record.deferral) : Json()},
            {"explanation", record.explanation ? to_json(*record.explanation, owner.may_read_prompts) : Json()}};
}

const char* name_of(cache::Location place) {
    constexpr std::array kNames = {"live", "ram", "disk", "evicted"};
    return kNames.at(static_cast<std::size_t>(place));
}

Json to_json(const explain::NamedConversation& conversation, bool with_text) {
    constexpr std::array kKinds = {"chat", "sub_agent", "side_request", "raw_prompts"};
    return {{"id", conversation.number},
            {"name", with_text ? conversation.name : ""},
            {"client", with_text ? conversation.client : ""},
            {"kind", kKinds.at(static_cast<std::size_t>(conversation.kind))}};
}

Json describe_nodes(const CacheCall& call, serving::CacheViewer& viewer, const serving::ServedModel* model,
                    const cache::TreeSnapshot& snapshot) {
    const std::vector<explain::Record> records = viewer.records().list(call.scope).records;
    const std::vector<explain::RunLabel> labels = explain::label_runs(snapshot, call.scope, records);
    const std::vector<std::string> names =
        call.may_read_prompts ? viewer.name_leaves(model, snapshot, labels) : std::vector<std::string>(labels.size());
    Json nodes = Json::array();
    for (const cache::TreeSnapshot::Run& run : snapshot.runs) {
        const std::size_t index = nodes.size();
        const TokenSpan first = TokenSpan(run.tokens).first(std::min(kTokensOfNodeText, count(run.tokens)));
        const std::string text = call.may_read_prompts && model != nullptr ? model->vocabulary().text(first) : "";
        Json requests = Json::array();
        for (const explain::Record* record : labels[index].records) requests.push_back(id_of(*record, call));
        nodes.push_back(
            {{"id", index + 1},
             {"parent", run.parent},
             {"begin", run.begin},
             {"end", run.end},
             {"rows", name_of(run.kv)},
             {"checkpoint", run.checkpoint == cache::Location::nowhere ? Json() : Json(name_of(run.checkpoint))},
             {"text", whole_characters(text)},
             {"requests", std::move(requests)},
             {"name", names[index]}});
    }
    return nodes;
}

// The bytes in use are those of all owners. Their growth would tell a guest how long others' prompts are.
std::size_t unless_guest(const Owner& owner, std::size_t bytes) { return owner.is_guest ? 0 : bytes; }

Json describe_residence(const serving::Catalog::Listing& listing, const Owner& owner) {
    const Json none;
    const Json& props = listing.portrait ? listing.portrait->at("props") : none;
    return {{"id", listing.portrait ? props.at("model_alias") : Json(listing.settings.aliases.front())},
            {"status", status_name(listing.status)},
            {"failed", listing.failed},
            {"context", chat::member(chat::member(props, "default_generation_settings"), "n_ctx")},
            {"memory", chat::member(props, "memory")},
            {"disk", unless_guest(owner, listing.cache.files().own_bytes())}};
}

}  // namespace

Json cache_requests(const CacheCall& call) {
    const std::string given = value_of(call.parameters, "after");
    const auto after = as_number<std::uint64_t>(given.empty() ? "0" : given);
    if (!after) throw InvalidInput("'after' must be the id of a request");
    const auto [records, conversations] = call.catalog.describe(call.name).cache.records().list(call.scope);
    Json answer = {{"requests", Json::array()}, {"kept", records.size()}, {"conversations", Json::array()}};
    const auto known = std::ranges::find(records, *after, [&](const auto& record) { return id_of(record, call); });
    for (auto next = known == records.end() ? records.begin() : known + 1; next != records.end(); ++next)
        answer["requests"].push_back(to_json(*next, call));
    for (const explain::NamedConversation& conversation : conversations)
        answer["conversations"].push_back(to_json(conversation, call.may_read_prompts));
    return answer;
}

Json cache_tree(const CacheCall& call) {
    serving::CacheViewer& viewer = call.catalog.describe(call.name).cache;
    const auto claim = call.catalog.look_at(call.name);
    const serving::ServedModel* model = claim ? &claim->model() : nullptr;
    const auto [snapshot, ram, disk] = viewer.view(model, call.scope);
    return {
        {"nodes", describe_nodes(call, viewer, model, snapshot)},
        {"omitted", snapshot.omitted},
        {"hides_use", call.is_guest},
        {"ram", {{"used", unless_guest(call, ram.used)}, {"budget", ram.budget}}},
        {"disk",
         {{"used", unless_guest(call, disk.used)}, {"budget", disk.budget}, {"model", unless_guest(call, disk.own)}}}};
}

Json cache_models(const CacheCall& call) {
    if (!call.catalog.is_ready()) throw serving::Unavailable("Loading model");
    Json models = Json::array();
    for (const serving::Catalog::Listing& listing : call.catalog.list())
        models.push_back(describe_residence(listing, call));
    return {{"models", std::move(models)}};
}

}  // namespace reprise::api
