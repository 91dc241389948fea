#pragma once

#include <deque>
#include <future>
#include <optional>

#include "cache/prefix_tree.h"
#include "kv/restore.h"

namespace reprise::kv {

// Reads back the KV of conversations that have left the context, where only the disk has it. Such a conversation often
// returns, as an agent's does after its sub-agent, and should then find its KV in RAM. It is private to kv/.
class Prefetch {
public:
    // A file's state, and the last node that it is wanted for.
    struct Arrival {
        const cache::Node* node = nullptr;
        store::Loaded loaded;
    };

    Prefetch(const cache::PrefixTree& tree, store::Disk* disk) : tree_(tree), disk_(disk) {}

    // Queues the files of a live path that is about to end, ahead of all others.
    void add(const cache::Node* tip);
    void clear();
    bool has_work() const { return read_ || !queue_.empty(); }
    // Starts the next read, or waits for the one under way. Returns its result if that is still wanted.
    std::optional<Arrival> advance(Timeout timeout);

private:
    struct Read {
        cache::NodeId node = 0;
        cache::Pin file;
        std::future<store::Loaded> result;
    };

    const cache::Node* wanting(cache::NodeId id) const;

    const cache::PrefixTree& tree_;
    store::Disk* disk_;
    std::deque<cache::NodeId> queue_;
    std::optional<Read> read_;
};

}  // namespace reprise::kv
