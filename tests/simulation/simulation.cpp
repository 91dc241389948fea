#include "simulation.h"

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <deque>
#include <sstream>

namespace reprise::simulation {
namespace {

// As scheduler::EngineThread has it.
constexpr double kRetryAfter = 30;
// More calls than this in no time are an endless loop.
constexpr int kMaxFreeCalls = 100000;

class StallGuard {
public:
    void check(double now) {
        calls_ = std::exchange(last_, now) == now ? calls_ + 1 : 0;
        require(calls_ < kMaxFreeCalls, "the scheduler makes no progress");
    }

private:
    double last_ = 0;
    int calls_ = 0;
};

}  // namespace

double by_last_use(const cache::Candidate& candidate) {
    const auto& checkpoint = candidate.node->in(candidate.tier).checkpoint;
    return static_cast<double>(candidate.is_checkpoint && checkpoint ? checkpoint->last_used
                                                                     : candidate.node->last_used);
}

// The scheduler survives a fake's complaint, and a full buffer pool, with no more than a line in the log.
class Simulation::Warnings {
public:
    Warnings() {
        const auto logger =
            std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::ostream_sink_st>(text_));
        logger->set_level(spdlog::level::warn);
        spdlog::set_default_logger(logger);
    }
    ~Warnings() { spdlog::set_default_logger(earlier_); }

    void throw_any() const {
        if (!text_.view().empty()) throw std::runtime_error(text_.str());
    }

private:
    std::ostringstream text_;
    std::shared_ptr<spdlog::logger> earlier_ = spdlog::default_logger();
};

// Plays one client: a turn at a time, each after its pause.
class Simulation::Caller : public scheduler::Listener {
public:
    Caller(const Client& turns, const Clock& clock, Floor& floor, const engine::Context& context)
        : turns_(turns), clock_(clock), floor_(floor), context_(context) {
        plan_next();
    }

    // Infinite while it waits for a reply, and after its last.
    double due() const { return due_; }

    const cache::Prompt& send(Answer& answer) {
        const cache::Prompt& prompt = turns_.front().prompt;
        answer_ = &answer;
        answer.sent = std::exchange(due_, INFINITY);
        answer.floor = floor_.add(prompt.tokens);
        answer.saving = -clock_.felt(Activity::saving);
        expected_ = 0;
        for (const Token token : prompt.tokens) expected_ = followed_by(expected_, token);
        return prompt;
    }

    bool cancelled() const override { return false; }
    void on_progress(const scheduler::Progress& /*progress*/) override {}

    std::optional<Token> on_logits(std::span<const float> logits, const scheduler::Report& so_far) override {
        require(fingerprint_in(logits) == expected_, "logits from the state of other tokens");
        if (answer_->token_times.empty()) answer_->saving += clock_.felt(Activity::saving);
        answer_->token_times.push_back(clock_.now());
        const Tokens& reply = turns_.front().reply;
        if (so_far.generated > count(reply)) return std::nullopt;
        expected_ = followed_by(expected_, reply[so_far.generated - 1]);
        return reply[so_far.generated - 1];
    }

    void on_end(const scheduler::Report& report) override {
        if (report.error) spdlog::error("request {} failed: {}", report.id, *report.error);
        answer_->report = report;
        answer_->context = context_.size();
        Tokens seen = turns_.front().prompt.tokens;
        seen.insert(seen.end(), turns_.front().reply.begin(), turns_.front().reply.end());
        floor_.add(seen);
        turns_ = turns_.subspan(1);
        plan_next();
    }

private:
    void plan_next() { due_ = turns_.empty() ? INFINITY : clock_.now() + turns_.front().pause; }

    std::span<const Turn> turns_;  // Those that have not ended.
    const Clock& clock_;
    Floor& floor_;
    const engine::Context& context_;
    double due_ = 0;
    Answer* answer_ = nullptr;
    Fingerprint expected_ = 0;
};

Simulation::Simulation(const Setup& setup)
    : setup_(setup), warnings_(std::make_unique<Warnings>()), disk_(setup.drive, clock_, contents_) {
    start();
}

Simulation::~Simulation() = default;

void Simulation::start() {
    const Profile& profile = setup_.profile;
    *model_.handle() = {.profile = profile, .clock = &clock_, .contents = &contents_};
    context_ = std::make_unique<engine::Context>(model_, engine::ContextSettings{.size = setup_.context,
                                                                                 .sequences = setup_.sequences,
                                                                                 .stages = setup_.stages,
                                                                                 .extra_spares = setup_.extra_spares});
    const cache::PinnedCosts costs{.token = profile.token,
                                   .split = profile.call,
                                   .byte = profile.saved_byte,
                                   .read = 1 / setup_.drive.read_rate,
                                   .run = profile.run};
    scheduler_ = std::make_unique<scheduler::Scheduler>(
        *context_,
        scheduler::Settings{
            .cache = {.ram_bytes = setup_.ram, .pinned_costs = costs, .disk = &disk_, .ranking = setup_.ranking}});
}

void Simulation::check() const {
    if (setup_.checks_invariants) scheduler_->kv_manager().check_invariants();
}

void Simulation::restart(bool orderly) {
    if (orderly) scheduler_->flush();
    scheduler_.reset();
    start();
    warnings_->throw_any();
}

// An infinite `time` stands for as long as there is something to do.
void Simulation::idle_until(double time) {
    clock_.wanted_from(time);
    clock_.pass_until(std::min(time, clock_.now() + scheduler_->kv_manager().pause_before_idle_work()), Activity::idle);
    for (StallGuard guard; clock_.now() < time; guard.check(clock_.now())) {
        const bool has_worked = scheduler_->do_idle_work();
        check();
        if (has_worked) continue;
        if (std::isinf(time)) return;
        clock_.pass_until(std::min(time, clock_.now() + kRetryAfter), Activity::idle);
    }
}

std::vector<Answer> Simulation::play(const std::vector<Client>& clients) {
    std::vector<std::shared_ptr<Caller>> callers;
    callers.reserve(clients.size());
    for (const Client& client : clients) callers.push_back(std::make_shared<Caller>(client, clock_, floor_, *context_));
    std::deque<Answer> answers;
    for (StallGuard guard;; guard.check(clock_.now())) {
        const std::shared_ptr<Caller> next = *std::ranges::min_element(callers, {}, &Caller::due);
        if (next->due() <= clock_.now()) {
            scheduler_->submit({.prompt = next->send(answers.emplace_back()), .listener = next});
        } else if (scheduler_->has_work()) {
            clock_.wanted_from(clock_.now());
            scheduler_->step();
            check();
        } else {
            idle_until(next->due());
            if (std::isinf(next->due())) break;
        }
        warnings_->throw_any();
    }
    warnings_->throw_any();
    return {answers.begin(), answers.end()};
}

}  // namespace reprise::simulation
