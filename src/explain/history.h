#pragma once

#include <list>

#include "base/mutex.h"
#include "explain/diagnosis.h"
#include "types/scope.h"

namespace reprise::explain {

// The latest chat requests of all scopes. A request is compared only with its own scope's. Thread-safe.
class History {
public:
    struct Placed {
        std::uint64_t id = 0;
        Divergence divergence;
        Label label;  // The trace's, with what the earlier requests tell of its conversation.
    };

    explicit History(Rendering rendering) : rendering_(std::move(rendering)) {}

    // `text` is all that the request's user messages say.
    Placed add(const Scope& scope, Trace trace, std::string_view text = {});
    void add_reply(std::uint64_t id, const chat::Message& reply, TokenSpan tokens);
    void forget(std::uint64_t id);
    bool has_other_authors(const Scope& scope, Hash author);

private:
    struct Entry {
        std::uint64_t id = 0;
        Scope scope;
        Trace trace;

        std::size_t bytes() const;
    };

    void make_room(const Scope& grown) REQUIRES(mutex_);
    void forget_oldest(const Scope& scope) REQUIRES(mutex_);

    Rendering rendering_;
    Mutex mutex_;
    std::list<Entry> entries_ GUARDED_BY(mutex_);  // The latest first.
    std::uint64_t added_ GUARDED_BY(mutex_) = 0;
};

}  // namespace reprise::explain
