#include <prometheus/text_serializer.h>

#include <sstream>

#include "api/errors.h"
#include "api/routes.h"

namespace reprise::api {
namespace {

class Metrics {
public:
    // A metric's name decides whether it is a counter. Values of one name must be adjacent, and differ in a label.
    template <class Number>
    void add(const std::string& name, const std::string& help, Number value, const char* label = nullptr,
             std::string_view label_value = {}) {
        using enum prometheus::Metric::Type;
        const bool counts = name.ends_with("_total") || name.ends_with("_max");
        if (all_.empty() || all_.back().name != name)
            all_.push_back({.type = counts ? Counter : Gauge, .name = name, .help = help, .metric = {}});
        prometheus::ClientMetric& metric = all_.back().metric.emplace_back();
        metric.counter.value = metric.gauge.value = static_cast<double>(value);
        if (label != nullptr) metric.label.emplace_back(label, std::string(label_value));
    }

    std::string text() const {
        std::ostringstream out;
        prometheus::TextSerializer::Serialize(out, all_);
        return out.str();
    }

private:
    std::vector<prometheus::MetricFamily> all_;
};

double ratio(std::int64_t amount, double per) { return per > 0 ? static_cast<double>(amount) / per : 0; }

void add_llama_servers(Metrics& m, const scheduler::Stats& t) {
    m.add("llamacpp:prompt_tokens_total", "Prompt tokens computed for requests", t.computed);
    m.add("llamacpp:prompt_tokens_cached_total", "Prompt tokens taken from the cache", t.reused);
    m.add("llamacpp:prompt_seconds_total", "Time from admission to the first token", t.prompt_seconds);
    m.add("llamacpp:tokens_predicted_total", "Tokens generated", t.generated);
    m.add("llamacpp:tokens_predicted_seconds_total", "Time from the first token to the last", t.reply_seconds);
    m.add("llamacpp:n_decode_total", "Steps that computed something", t.calls);
    m.add("llamacpp:n_tokens_max", "The longest prompt with its reply", t.longest);
    m.add("llamacpp:spec_decode_num_draft_tokens_total", "Tokens drafted", t.drafted);
    m.add("llamacpp:spec_decode_num_accepted_tokens_total", "Drafted tokens that were right", t.accepted);
    m.add("llamacpp:spec_decode_num_drafts_total", "Drafts verified", t.drafts);
    m.add("llamacpp:prompt_tokens_seconds", "Prompt tokens computed a second", ratio(t.computed, t.prompt_seconds));
    m.add("llamacpp:predicted_tokens_seconds", "Tokens generated a second", ratio(t.generated, t.reply_seconds));
    m.add("llamacpp:requests_processing", "Requests that have a sequence", t.running_requests);
    m.add("llamacpp:requests_deferred", "Requests that wait for one", t.waiting_requests);
    m.add("llamacpp:n_busy_slots_per_decode", "Requests in a step, on average",
          ratio(t.requests_in_calls, static_cast<double>(t.calls)));
}

void add_own(Metrics& m, const scheduler::Stats& t) {
    m.add("reprise:requests_total", "Replies that have ended", t.requests);
    m.add("reprise:reuse_ratio", "The share of prompt tokens that were computed neither for their request nor ahead",
          ratio(std::max<std::int64_t>(0, t.reused - t.ahead), static_cast<double>(t.reused + t.computed)));
    for (std::size_t i = 0; i < t.wasted.size(); ++i)
        m.add("reprise:wasted_tokens_total", "Prompt tokens computed a second time", t.wasted.at(i), "cause",
              explain::wording_of(static_cast<scheduler::Waste>(i)).name);
    m.add("reprise:ahead_tokens_total", "Tokens computed between requests", t.ahead);
    m.add("reprise:live_tokens", "Tokens in the context", t.live);
    m.add("reprise:cache_bytes", "Saved state", t.ram_bytes, "tier", "ram");
    m.add("reprise:cache_bytes", "Saved state", t.disk_bytes, "tier", "disk");
    m.add("reprise:draft_acceptance_ratio", "The share of drafted tokens that were right",
          ratio(t.accepted, static_cast<double>(t.drafted)));
}

// The scheduler's figures would tell a guest how long others' prompts are, and when they come.
scheduler::Stats totals_for(const Call& call) {
    if (!call.is_guest) return call.model.totals();
    scheduler::Stats totals = call.model.records().totals(call.scope);
    for (int id = 0; id < call.model.slots().size(); ++id)
        totals.running_requests += call.model.slots().get(id, call.scope).requests;
    return totals;
}

}  // namespace

Document metrics(const Call& call) {
    if (!call.model.settings().tasks.has_metrics) throw NotSupported("/metrics is off; start with --metrics");
    const scheduler::Stats totals = totals_for(call);
    Metrics all;
    add_llama_servers(all, totals);
    add_own(all, totals);
    if (const engine::Projector* projector = call.model.projector())
        all.add("reprise:encoded_tiles_total", "Images, or tiles of them, encoded",
                call.is_guest ? 0 : projector->encoded_tiles());
    return {.text = all.text(), .type = kMetricsType};
}

}  // namespace reprise::api
