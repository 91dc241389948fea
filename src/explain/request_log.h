#pragma once

#include <future>
#include <memory>

#include "chat/edits.h"
#include "explain/explanation.h"
#include "explain/history.h"
#include "explain/record_store.h"
#include "scheduler/request.h"

namespace reprise::explain {

// Who has sent a request, and how it got here.
struct Caller {
    Digest tenant;            // Each tenant gets an equal share of the room for records.
    std::string program;      // The first name in its User-Agent.
    double load_seconds = 0;  // It has waited this long for its model.
};

// What a request has asked for.
struct Subject {
    std::shared_ptr<const cache::Prompt> prompt;             // The exact one, even if edits were deferred.
    std::shared_ptr<const chat::Conversation> conversation;  // Null for a raw prompt.
    std::optional<chat::Deferral> deferral;
    std::shared_ptr<const cache::Prompt> deferred_prompt;  // The one that is prefilled, if edits were deferred.
    Caller caller;
};

// Explains requests as they end, and records them. Thread-safe.
class RequestLog {
public:
    // One reply in progress.
    class Entry {
    public:
        // Without `is_cached`, only counts are kept. The log must outlive it.
        // A further choice, or the rest of a resumed reply, belongs to the conversation of its request's `first` entry.
        Entry(RequestLog& request_log, Subject subject, bool is_cached, std::shared_ptr<const Entry> first = nullptr);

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
        std::optional<Label> label() const;
        Divergence divergence_of(const scheduler::Report& report);
        std::optional<Explanation> explain(const scheduler::Report& report);

        RequestLog& request_log_;
        Subject subject_;
        bool is_cached_;
        std::shared_ptr<const Entry> first_;
        std::shared_future<Placed> placed_;
        Tokens rest_in_tree_;
    };

    // The store is not owned, and must outlive the log.
    RequestLog(Rendering rendering, RecordStore& records)
        : rendering_(rendering), history_(std::move(rendering)), records_(records) {}

    const RecordStore& records() const { return records_; }

private:
    Rendering rendering_;
    History history_;
    RecordStore& records_;
};

}  // namespace reprise::explain
