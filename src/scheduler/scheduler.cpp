#include "scheduler/scheduler.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "kv/calibration.h"
#include "kv/chunk_size.h"
#include "scheduler/admission.h"

namespace reprise::scheduler {
namespace {

// A second of waiting earns this much credit. At 1, two long prompts would take turns, and both finish late.
constexpr double kCreditRate = 0.5;
// A reply without a limit is assumed to be this long.
constexpr int kTypicalReply = 256;

cache::CostMeter calibrated(engine::Context& context, const Settings& settings) {
    cache::CostMeter meter(settings.cache.pinned_costs, settings.cache.short_call);
    kv::calibrate(context, meter, settings.cache.warms_up);
    return meter;
}

}  // namespace

Scheduler::Scheduler(engine::Context& context, const Settings& settings)
    : context_(context),
      meter_(calibrated(context, settings)),
      settings_(settings),
      kv_(context, meter_, settings.cache),
      batcher_(context),
      idle_prefill_(kv_),
      verifier_(context, settings, meter_, kv_) {
    for (speculation::Drafter* drafter : settings_.drafters) drafter->start();
    publish();
}

void Scheduler::submit(Request request) {
    Job& job = waiting_.emplace_back();
    job.request = std::move(request);
    job.request.prompt.is_cached = job.request.is_cached;  // The cache and the drafters go by this copy.
    ++submitted_;
    job.report.id = job.request.id > 0 ? job.request.id : submitted_;
    job.report.prompt = count(job.tokens());
    job.report.ahead = idle_prefill_.claim(job.path().scope);
    idle_prefill_.drop_outdated(job.path());
}

void Scheduler::add_prediction(cache::PredictedPrompt predicted) { idle_prefill_.add(std::move(predicted)); }

void Scheduler::step() {
    try {
        drop_cancelled();
        if (!grow_context()) return;
        run_tasks();
        admit();
        continue_restores();
        make_room();
        publish();  // The engine call may be long, and its requests should count as running meanwhile.
        if (running_.empty() || !try_restored_state()) compute(batcher_.next(running_, costs()));
        clear_suspicion();
        kv_.write_back(awaits_first_token());
    } catch (const std::exception& error) {
        recover(error);
    }
    publish();
}

// A request that is yet to come counts too, since the server has just fallen idle.
bool Scheduler::awaits_first_token() const {
    const auto has_none = [](const Job& job) { return job.report.generated == 0; };
    return running_.empty() || !restoring_.empty() || std::ranges::any_of(running_, has_none);
}

void Scheduler::run_tasks() {
    if (tasks_.empty()) return;
    idle_prefill_.clear();
    const kv::EngineAccess access{.kv = kv_,
                                  .reserved_cells = reserved_cells(),
                                  .timeout = running_.empty() ? kv::kIdleTimeout : kv::Timeout(0),
                                  .limit = context_.limit(),
                                  .wanted_cells = task_cells_};
    tasks_.remove_if([&](const kv::ControlTask& task) { return task(access); });
    for (const Scope& scope : kv_.take_erased()) verifier_.forget_texts(scope);
}

void Scheduler::publish() {
    if (settings_.stats == nullptr) return;
    stats_.ahead = idle_prefill_.computed();
    stats_.running_requests = active();
    stats_.waiting_requests = count(waiting_);
    stats_.live = context_.cells(context_.lengths());
    stats_.ram_bytes = kv_.usage().ram;
    stats_.disk_bytes = kv_.usage().disk;
    settings_.stats->set(stats_);
}

bool Scheduler::do_idle_work() {
    publish();
    try {
        return kv_.do_idle_work() || idle_prefill_.advance(kv::max_chunk_size(context_, costs(), 1)) ||
               std::ranges::any_of(settings_.drafters, &speculation::Drafter::do_idle_work) || shrink_context() ||
               kv_.prefetch() || kv_.await_write();
    } catch (const engine::ImageFailure& error) {
        spdlog::warn("nothing is computed ahead: {}", error.what());
        idle_prefill_.clear();
        return true;
    } catch (const std::exception& error) {
        spdlog::error("idle work failed: {}", error.what());
        reset_engine();
        return false;
    }
}

void Scheduler::flush() {
    try {
        kv_.flush();
    } catch (const std::exception& error) {
        spdlog::error("the last state is not stored: {}", error.what());
    }
}

void Scheduler::drop_cancelled() {
    for (Jobs* jobs : {&waiting_, &restoring_, &running_}) {
        for (auto next = jobs->begin(); next != jobs->end();) {
            Job& job = *next++;
            job.report.cancelled = job.request.listener->cancelled();
            if (job.report.cancelled) finish(*jobs, job);
        }
    }
}

void Scheduler::admit() {
    if (waiting_.empty() || admit_suspect()) return;
    if (kv_.all_leased() && std::ranges::none_of(running_, &Job::is_prefilling)) return;
    kv_.refresh();
    for (Job& job : waiting_) job.position = look_up(job).match.resume;
    waiting_.sort([now = costs()](const Job& a, const Job& b) { return a.rank(now) < b.rank(now); });

    bool blocked = false;
    for (auto next = waiting_.begin(); next != waiting_.end();) {
        const auto job = next++;
        const cache::Placement placement = kv_.placement(count(job->tokens()) - 1);
        if (waits_for_shared_prefix(*job, restoring_, running_, placement) || blocked) continue;
        Start outcome = start(job);
        if (outcome == Start::no_room && preempt_for(*job)) outcome = start(job);
        if (outcome != Start::started) blocked = blocks_the_queue(*job, running_);
    }
}

kv::CacheLookup Scheduler::look_up(const Job& job) const {
    const Path path = job.path();
    if (job.is_cached()) return kv_.look_up(path);
    return {.match = {.known = kv_.look_up(path).match.known}, .live = std::nullopt};
}

Scheduler::Start Scheduler::start(Jobs::iterator job) {
    if (kv_.all_leased()) return Start::no_room;
    const Stopwatch watch;
    const Request& request = job->request;
    const kv::CacheLookup lookup = look_up(*job);
    const cache::Match match = lookup.match;
    if (!job->has_run) {
        job->hints = cache::checkpoint_hints(request.prompt.structure, job->report.prompt, match.known, match.resume);
        request.listener->on_divergence(kv_.last_continuation(job->path()));
    }
    const int reply = request.max_tokens < 0 ? kTypicalReply : std::min(request.max_tokens, kTypicalReply);
    const kv::LeaseRequest wanted{
        .prompt = job->path(),
        .lookup = lookup,
        .hints = job->hints,
        .in_conversation = request.prompt.structure.has_history(),
        .is_cached = job->is_cached(),
        .reserved_cells = active() == 0 ? 0 : reserved_cells() + (kHeadroom * (active() + 1)),
        .seconds = costs().call(count(job->tokens()) - match.resume) + (reply * costs().call(1)),
    };
    if (kv_.awaits_disk(wanted)) return Start::awaits_disk;
    job->lease = kv_.acquire(wanted);
    if (!job->lease) return Start::no_room;

    job->position = job->lease->length();
    job->match = match;
    if (!job->run) job->run = watch;
    if (match.slow_disk) meter_.doubt_reads();
    if (job->lease->is_restoring()) {
        request.listener->on_status(Status::restoring);
        restoring_.splice(restoring_.end(), waiting_, job);
    } else {
        begin_running(waiting_, job);
    }
    return Start::started;
}

// Decoding never waits for a read. Prefills share the time with reads, or a long call would pass for every few files.
void Scheduler::continue_restores() {
    if (restoring_.empty()) return;
    const bool can_wait = std::ranges::all_of(running_, &Job::is_prefilling);
    const store::Disk& disk = *settings_.cache.disk;
    const double until = disk.now() + (can_wait && !running_.empty() ? costs().call(last_call_) : 0);
    restore_each(can_wait ? kv::kIdleTimeout : kv::Timeout(0));
    for (const int jobs = count(restoring_); jobs > 0 && count(restoring_) == jobs && disk.now() < until;)
        restore_each(kv::kIdleTimeout);
}

void Scheduler::restore_each(kv::Timeout timeout) {
    for (auto next = restoring_.begin(); next != restoring_.end();) {
        const auto job = next++;
        const kv::RestoreStatus status = job->lease->continue_restore(timeout);
        job->position = job->lease->length();
        if (status == kv::RestoreStatus::done) begin_running(restoring_, job);
        if (status != kv::RestoreStatus::failed) continue;
        job->report.cause = Waste::restore_failed;
        requeue(restoring_, job);
    }
}

void Scheduler::begin_running(Jobs& jobs, Jobs::iterator job) {
    job->spend_credit(costs());
    job->request.listener->on_status(Status::running);
    Report& report = job->report;
    const cache::Match& match = job->match;
    const bool first = !std::exchange(job->has_run, true);
    if (first) {
        report.known = match.known;
        report.reused = job->position;
        job->tell_progress(costs());
    }
    if (!job->is_cached()) {
        report.cause = Waste::cache_off;
    } else if (job->position < match.resume || report.cause == Waste::restore_failed) {
        report.cause = Waste::restore_failed;
    } else if (match.slow_disk) {
        report.cause = Waste::slow_disk;
    } else if (first ? match.evicted : job->position < job->swapped_out_at) {
        report.cause = Waste::evicted;
    }
    running_.splice(running_.end(), jobs, job);
}

bool Scheduler::preempt_for(const Job& job) {
    const auto victim = find_preemptable(job, running_, context_.shape(), costs(), context_.micro_batch_size());
    if (victim == running_.end() || !victim->lease->can_swap_out()) return false;
    swap_out(victim);
    return true;
}

int Scheduler::reserved_cells() const {
    int cells = 0;
    for (const Jobs* jobs : {&restoring_, &running_}) {
        for (const Job& job : *jobs) cells += job.pending();
    }
    return cells;
}

// Frees cells for the running jobs. Control tasks and restoring jobs yield first, as they lose only reading time. Then
// the youngest job is swapped out, so that the oldest is sure to finish.
void Scheduler::make_room() {
    if (!tasks_.empty() && !kv_.make_room(reserved_cells())) tasks_.clear();
    while (!kv_.make_room(reserved_cells()) && active() > 1) {
        if (restoring_.empty()) {
            swap_out(std::ranges::max_element(running_, {}, [](const Job& job) { return job.report.id; }));
        } else {
            requeue(restoring_, std::prev(restoring_.end()));
        }
    }
}

void Scheduler::swap_out(Jobs::iterator job) {
    release_drafters(*job);
    kv::KvManager::swap_out(std::move(job->lease));
    job->swapped_out_at = job->position;
    ++job->report.swapped_out;
    requeue(running_, job);
}

void Scheduler::requeue(Jobs& jobs, Jobs::iterator job) {
    job->lease.reset();
    job->request.listener->on_status(Status::waiting);
    waiting_.splice(waiting_.end(), jobs, job);
}

void Scheduler::compute(const std::vector<BatchItem>& batch) {
    if (batch.empty()) {
        if (restoring_.empty() && has_work()) kv_.await_write();  // Whatever is left waits for room in RAM.
        return;
    }
    for (const BatchItem& item : batch) call_ends_[item.job->report.id] = item.job->position + item.tokens;
    const std::vector<int> lengths = context_.lengths();
    // Drafts need calls of their own.
    const auto can_draft = [](const Job* job) { return job->may_draft && !job->is_prefilling(); };
    const bool drafts = verifier_.is_on() && std::ranges::all_of(batch, can_draft, &BatchItem::job);
    try {
        if (drafts) {
            decode_with_drafts(batch);
        } else {
            run_batch(batch);
        }
    } catch (const engine::ImageFailure& error) {
        Job& job = *std::ranges::find(running_, error.sequence, &Job::sequence);
        job.report.error = error.what();
        finish(running_, job);
    } catch (const std::runtime_error& error) {
        if (!drafts || context_.has_failed() || context_.lengths() != lengths) throw;
        // The model's own state is untouched, so the failure was a drafter's.
        spdlog::warn("replies go on without drafts after a failure: {}", error.what());
        for (speculation::Drafter* drafter : settings_.drafters) {
            drafter->start();
            drafter->drop_drafts();
        }
        for (const BatchItem& item : batch) item.job->may_draft = false;
    }
    call_ends_.clear();
}

void Scheduler::run_batch(const std::vector<BatchItem>& batch) {
    std::vector<engine::Feed> feeds;
    feeds.reserve(batch.size());
    for (const auto& [job, tokens, checkpoints] : batch) {
        feeds.push_back({.sequence = job->sequence(),
                         .tokens = TokenSpan(job->tokens()).subspan(job->position, tokens),
                         .wants_logits = tokens == job->pending(),
                         .tiles = &job->request.prompt.tiles});
    }
    const Stopwatch watch;
    context_.decode(feeds);
    const int total =
        std::transform_reduce(batch.begin(), batch.end(), 0, std::plus{}, std::mem_fn(&BatchItem::tokens));
    // Several micro-batches would hide the cost of one, and so would encoding an image.
    if (batch.size() == 1 && total <= context_.micro_batch_size() &&
        std::ranges::none_of(feeds[0].tokens, is_image_token)) {
        meter_.record_call(total, watch.seconds());
    } else {
        meter_.record_upper_bound(total, watch.seconds());
    }
    account(batch, total);

    // Tokens go out before any state is copied.
    std::vector<Job*> done;
    for (int feed = 0; feed < count(feeds); ++feed) {
        Job& job = *batch[feed].job;
        job.lease->advance(feeds[feed].tokens);
        job.position += batch[feed].tokens;
        job.spend_credit(costs());
        if (job.report.generated == 0) job.tell_progress(costs());
        if (feeds[feed].wants_logits && !deliver(job, context_.logits(feed))) done.push_back(&job);
    }
    for (const auto& [job, tokens, checkpoints] : batch) {
        for (const cache::CheckpointHint& hint : checkpoints)
            job->report.checkpoints += job->lease->checkpoint(hint) ? 1 : 0;
    }
    for (Job* job : done) finish(running_, *job);
}

void Scheduler::decode_with_drafts(const std::vector<BatchItem>& batch) {
    std::vector<Job*> jobs;
    std::ranges::transform(batch, std::back_inserter(jobs), &BatchItem::job);
    const bool others_wait = count(jobs) < active();
    // Drafts take only cells that are free: they must not cost another conversation its state.
    const Verifier::Room room{
        .call_tokens = others_wait ? kv::max_chunk_size(context_, costs(), 1) : context_.verify_size(),
        .cells = std::max(0, kv_.free_cells() - reserved_cells())};
    const int tokens = verifier_.step(jobs, room, [this](Job& job, std::span<const float> logits) {
        // Taking back the rest of a draft can cost a call, which the client need not wait for.
        if (!deliver(job, logits)) tell_end(job);
        return !job.has_ended;
    });
    batcher_.charge((tokens - count(jobs)) * costs().token);
    account(batch, tokens);
    for (Job* job : jobs) {
        job->spend_credit(costs());
        if (job->has_ended) finish(running_, *job);
    }
}

void Scheduler::account(const std::vector<BatchItem>& batch, int total) {
    for (const auto& [job, tokens, checkpoints] : batch) {
        if (!job->is_prefilling()) continue;
        job->report.computed += tokens;
        ++job->report.calls;
    }
    last_call_ = total;
    ++stats_.calls;
    stats_.requests_in_calls += count(batch);
    const double credit = kCreditRate * costs().call(total);
    for (Jobs* jobs : {&waiting_, &restoring_, &running_}) {
        for (Job& job : *jobs) job.credit += std::ranges::count(batch, &job, &BatchItem::job) == 0 ? credit : 0;
    }
}

// Hands the logits to the job's listener, and returns whether the job goes on.
bool Scheduler::deliver(Job& job, std::span<const float> logits) {
    Report& report = job.report;
    if (report.generated++ == 0) report.prompt_seconds = job.seconds();
    report.reply_seconds = job.seconds() - report.prompt_seconds;
    std::optional<Token> next;
    try {
        next = job.request.listener->on_logits(logits, report);
    } catch (const std::exception& error) {
        report.error = error.what();
    }
    if (!next) return false;
    const Token token = *next;
    report.context_full = job.position == context_.limit() - 1;
    if (!report.context_full) job.request.prompt.tokens.push_back(token);
    return !report.context_full;
}

void Scheduler::release_drafters(const Job& job) {
    for (speculation::Drafter* drafter : settings_.drafters) drafter->release(job.sequence());
}

void Scheduler::tell_end(Job& job) {
    if (std::exchange(job.has_ended, true)) return;
    if (job.report.generated == 0) job.report.prompt_seconds = job.seconds();
    job.report.queue_seconds = job.request.age.seconds() - job.seconds();
    job.report.cache_bytes = kv_.usage().ram_allocated;
    stats_.add(job.report);
    publish();
    job.request.listener->on_end(job.report);
}

// What a running job has computed stays in its sequence.
void Scheduler::finish(Jobs& jobs, Job& job) {
    if (&jobs == &running_) release_drafters(job);
    job.lease.reset();
    tell_end(job);
    if (job.report.generated > 0) verifier_.remember(job);
    jobs.remove_if([&](const Job& other) { return &other == &job; });
}

void Scheduler::fail_all(const std::string& reason) {
    idle_prefill_.clear();
    tasks_.clear();
    for (Jobs* jobs : {&waiting_, &restoring_, &running_}) {
        while (!jobs->empty()) {
            jobs->front().report.error = reason;
            finish(*jobs, jobs->front());
        }
    }
}

}  // namespace reprise::scheduler
