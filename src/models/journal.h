#pragma once

#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "explain/explanation.h"
#include "explain/history.h"
#include "scheduler/request.h"

namespace reprise::models {

struct Record {
    scheduler::Report report;
    double time = 0;  // Of its end, in seconds since 1970.
    std::optional<explain::Explanation> explanation;
};

explain::Cause fault_of(scheduler::Waste waste);

// Explains requests as they end, and keeps the latest. Threads may share it.
class Journal {
public:
    // One reply on its way.
    class Entry {
    public:
        // The conversation is null for a raw prompt. The journal must outlive it.
        Entry(Journal& journal, std::shared_ptr<const cache::Prompt> prompt,
              std::shared_ptr<const chat::Conversation> conversation);

        // Compares it with earlier requests. Call it once the engine has its work, so that no token waits for this.
        void prepare() const { placed_.wait(); }
        // These are for the scheduler's thread.
        void note_parting(TokenSpan rest) { rest_in_tree_.assign(rest.begin(), rest.end()); }
        void add_reply(const chat::Message& reply, TokenSpan tokens);
        void close(const scheduler::Report& report);

    private:
        struct Placed {
            explain::Profile profile;
            explain::History::Placed in_history;
        };

        std::optional<explain::Explanation> explain(const scheduler::Report& report);

        Journal& journal_;
        std::shared_ptr<const cache::Prompt> prompt_;
        bool names_user_;
        std::shared_future<Placed> placed_;
        Tokens rest_in_tree_;
    };

    explicit Journal(explain::Reading reading) : reading_(reading), history_(std::move(reading)) {}

    // In the order of their ends: those after request `after`, or all that are kept if it is not among them.
    std::vector<Record> records(const Scope& scope, std::uint64_t after) const;

private:
    void keep(const Scope& scope, Record record);

    explain::Reading reading_;
    explain::History history_;
    mutable std::mutex mutex_;  // Guards the records.
    std::deque<std::pair<Scope, Record>> records_;
};

}  // namespace reprise::models
