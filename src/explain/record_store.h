#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "chat/edits.h"
#include "explain/explanation.h"
#include "explain/naming.h"
#include "scheduler/stats.h"

namespace reprise::explain {

// A request that has ended.
struct Record {
    scheduler::Report report;
    double time = 0;  // Of its end, in seconds since 1970.
    double load_seconds = 0;
    std::optional<Explanation> explanation;
    std::optional<chat::Deferral> deferral;
    Digest prompt_digest;  // It tells where the prompt lies in the tree. It is empty if the request was not cached.

    // The store fills these in. Its numbers are counted within a scope, so that they reveal nothing of others.
    std::uint64_t number = 0;
    std::uint64_t conversation = 0;  // Zero if the request was not cached.
    bool is_side_request = false;
    double saved_seconds = 0;  // The prefill of the reused tokens would have taken this long.
};

struct NamedConversation {
    std::uint64_t number = 0;
    std::string name;
    std::string client;
    ConversationKind kind = ConversationKind::chat;
};

// A model's latest requests and their conversations, for each scope. It outlives the model's loads. Thread-safe.
class RecordStore {
public:
    struct Listing {
        std::vector<Record> records;  // In the order in which they ended.
        std::vector<NamedConversation> conversations;
    };

    // Sets the time that a token's prefill takes, for scopes that have no long prefill of their own to go by.
    void set_token_seconds(double seconds);
    void add(const Scope& scope, const Digest& tenant, Record record, const std::optional<Label>& label);

    Listing list(const Scope& scope) const;
    // Only the sums over requests that have ended are filled in.
    scheduler::Stats totals(const Scope& scope) const;

private:
    // All that is kept of one scope. It goes with its last record.
    struct ScopeRecords {
        Digest tenant;
        std::deque<Record> records;
        std::map<Hash, NamedConversation> conversations;  // By Label::key.
        std::uint64_t last_conversation = 0;
        scheduler::Stats totals;
        std::optional<double> token_seconds;  // Of its fastest long prefill.
        std::uint64_t last_use = 0;

        std::uint64_t conversation_for(const Label& label);
    };

    void drop_oldest(const Scope& scope) REQUIRES(mutex_);
    Scope fullest_scope() const REQUIRES(mutex_);

    mutable Mutex mutex_;
    std::map<Scope, ScopeRecords> scopes_ GUARDED_BY(mutex_);
    std::size_t size_ GUARDED_BY(mutex_) = 0;
    std::uint64_t added_ GUARDED_BY(mutex_) = 0;
    double token_seconds_ GUARDED_BY(mutex_) = 0;
};

}  // namespace reprise::explain
