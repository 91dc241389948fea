#pragma once

#include <functional>
#include <span>

#include "kv/kv_manager.h"
#include "scheduler/job.h"
#include "scheduler/settings.h"
#include "speculation/controller.h"

namespace reprise::scheduler {

// Advances replies by a token and by the drafts after it that turn out right.
//
// A draft is right if the reply's own samplers pick it from the model's logits, so drafts change nothing but the time.
class Verifier {
public:
    // Hands a job the logits at its position, and returns whether it goes on, with one more token.
    using Deliver = std::function<bool(Job&, std::span<const float>)>;

    struct Room {
        int call_tokens = 0;
        int cells = 0;  // Beyond each job's next token.
    };

    Verifier(engine::Context& context, const Settings& settings, cache::CostMeter& meter, const kv::KvManager& kv);

    bool is_on() const { return controller_.has_sources(); }
    // All jobs must be decoding. Returns the tokens computed.
    int step(std::span<Job* const> jobs, const Room& room, const Deliver& deliver);
    // Call it for a job that has run and ends.
    void remember(const Job& job) { controller_.remember(job.request.prompt); }
    void forget_texts(const Scope& scope) { controller_.forget_texts(scope); }

private:
    int walk(Job& job, int feed, TokenSpan tokens, const Deliver& deliver);

    engine::Context& context_;
    cache::CostMeter& meter_;
    bool is_pinned_;
    speculation::Controller controller_;
};

}  // namespace reprise::scheduler
