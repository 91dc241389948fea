#pragma once

#include <deque>
#include <future>
#include <memory>

#include "base/lru.h"
#include "base/mutex.h"
#include "chat/edits.h"
#include "explain/explanation.h"
#include "explain/history.h"
#include "scheduler/request.h"
#include "scheduler/stats.h"

namespace reprise::explain {

struct Record {
    scheduler::Report report;
    std::uint64_t number = 0;  // Counted within its scope, so that it reveals nothing of others.
    double time = 0;           // Of its end, in seconds since 1970.
    std::optional<Explanation> explanation;
    std::optional<chat::Deferral> deferral;
};

// What a request has asked for.
struct Subject {
    std::shared_ptr<const cache::Prompt> prompt;             // The exact one, even if edits were deferred.
    std::shared_ptr<const chat::Conversation> conversation;  // Null for a raw prompt.
    std::optional<chat::Deferral> deferral;
};

// Explains requests as they end, and keeps the latest. Thread-safe.
class RequestLog {
public:
    // One reply in progress.
    class Entry {
    public:
        // Without `is_cached`, only counts are kept. The log must outlive it.
        Entry(RequestLog& request_log, Subject subject, bool is_cached);

        // Compares the request with earlier ones. Call it after submitting, so that it overlaps with the prefill.
        void prepare() const { placed_.wait(); }
        // The engine thread calls the first of these, and later the finisher calls the other two.
        void note_divergence(TokenSpan rest) { rest_in_tree_.assign(rest.begin(), rest.end()); }
        void add_reply(const chat::Message& reply, TokenSpan tokens);
        void close(const scheduler::Report& report);

    private:
        struct Placed {
            Profile profile;
            History::Placed in_history;
        };

        const Scope& scope() const { return subject_.prompt->scope; }
        Divergence divergence_of(const scheduler::Report& report);
        std::optional<Explanation> explain(const scheduler::Report& report);

        RequestLog& request_log_;
        Subject subject_;
        bool is_cached_;
        std::shared_future<Placed> placed_;
        Tokens rest_in_tree_;
    };

    explicit RequestLog(Rendering rendering) : rendering_(rendering), history_(std::move(rendering)) {}

    // The scope's latest records, in the order in which the requests ended.
    std::vector<Record> records(const Scope& scope) const;
    // Only the sums over requests that have ended are filled in.
    scheduler::Stats totals(const Scope& scope) const;

private:
    static constexpr std::size_t kBytesOfTotals = std::size_t{2} << 20U;

    // Returns the request's number in its scope.
    std::uint64_t add_to_totals(const Scope& scope, const scheduler::Report& report);
    void keep(const Scope& scope, Record record);

    Rendering rendering_;
    History history_;
    mutable Mutex mutex_;
    mutable Lru<scheduler::Stats> totals_ GUARDED_BY(mutex_){kBytesOfTotals};
    std::deque<std::pair<Scope, Record>> records_ GUARDED_BY(mutex_);
};

}  // namespace reprise::explain
