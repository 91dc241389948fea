#include "scheduler/verifier.h"

namespace reprise::scheduler {

Verifier::Verifier(engine::Context& context, const Settings& settings, cache::CostMeter& meter, const kv::KvManager& kv)
    : context_(context),
      meter_(meter),
      is_pinned_(settings.cache.pinned_costs.token && settings.cache.pinned_costs.split),
      controller_(settings.speculation, settings.drafters, meter.costs(),
                  is_pinned_ ? std::optional(speculation::kUsualDraftCost) : std::nullopt,
                  [&kv](const Scope& scope, int tokens) { return kv.recent_paths(scope, tokens); }) {}

int Verifier::step(std::span<Job* const> jobs, const Room& room, const Deliver& deliver) {
    std::vector<speculation::Reply> replies;
    for (Job* job : jobs) {
        const int limit = job->request.max_tokens;
        replies.push_back({.sequence = job->sequence(),
                           .so_far = &job->request.prompt,
                           .longest_draft = limit < 0 ? room.cells : std::max(0, limit - job->report.generated - 1),
                           .undo = context_.undo(job->sequence()),
                           .history = &job->history,
                           .temperature = job->request.temperature,
                           .dice = job->request.listener->dice(),
                           .phrases = job->request.phrases,
                           .forced = controller_.copies() ? job->request.listener->forced_text() : ""});
    }
    speculation::Round round =
        controller_.plan(std::move(replies), {.call_tokens = std::min(room.call_tokens, context_.verify_size()),
                                              .cells = room.cells,
                                              .equal_lengths = context_.shape().recurrent});
    int computed = 0;
    for (const std::vector<int>& call : round.calls) {
        std::vector<engine::Feed> feeds;
        int size = 0;
        for (const int i : call) {
            Tokens& tokens = round.drafts[i];
            jobs[i]->lease->prepare_undo(count(tokens));
            tokens.insert(tokens.begin(), jobs[i]->tokens().back());
            feeds.push_back({.sequence = jobs[i]->sequence(), .tokens = tokens});
            size += count(tokens);
        }
        const Stopwatch watch;
        context_.verify(feeds);
        if (!is_pinned_) controller_.record_call(size, watch.seconds());
        meter_.record_upper_bound(size, watch.seconds());
        computed += size;

        for (int i = 0; i < count(feeds); ++i)
            feeds[i].tokens = feeds[i].tokens.first(walk(*jobs[call[i]], i, feeds[i].tokens, deliver));
        context_.keep(feeds);
        for (int i = 0; i < count(feeds); ++i) jobs[call[i]]->lease->advance(feeds[i].tokens);
    }
    return computed;
}

// Returns how many of `tokens` belong to the reply.
int Verifier::walk(Job& job, int feed, TokenSpan tokens, const Deliver& deliver) {
    job.report.drafted += count(tokens) - 1;
    job.report.drafts += count(tokens) > 1 ? 1 : 0;
    for (int kept = 1;; ++kept, ++job.report.accepted) {
        ++job.position;
        if (!deliver(job, context_.logits(feed, count(tokens) - kept))) return kept;
        if (kept == count(tokens) || job.tokens().back() != tokens[kept]) return kept;
    }
}

}  // namespace reprise::scheduler
