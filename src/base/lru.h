#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/mutex.h"

namespace reprise {

// Keeps the values that were used last, within a budget of bytes. Thread-safe.
template <class Value>
class Lru {
public:
    using Ref = std::shared_ptr<const Value>;

    explicit Lru(std::size_t budget) : budget_(budget) {}

    Ref find(const std::string& key) {
        const Lock lock(mutex_);
        const auto found = index_.find(key);
        if (found == index_.end()) return nullptr;
        entries_.splice(entries_.begin(), entries_, found->second);
        return found->second->value;
    }

    // A value larger than the budget is not kept.
    void put(const std::string& key, Ref value, std::size_t bytes) {
        const Lock lock(mutex_);
        if (const auto found = index_.find(key); found != index_.end()) erase(found->second);
        bytes += kBytesPerEntry + (2 * key.size());
        if (bytes > budget_) return;
        while (bytes_ + bytes > budget_) erase(std::prev(entries_.end()));
        entries_.push_front({key, std::move(value), bytes});
        index_[key] = entries_.begin();
        bytes_ += bytes;
    }

private:
    static constexpr std::size_t kBytesPerEntry = 256;

    struct Entry {
        std::string key;
        Ref value;
        std::size_t bytes;
    };
    using Entries = std::list<Entry>;

    void erase(Entries::iterator entry) REQUIRES(mutex_) {
        bytes_ -= entry->bytes;
        index_.erase(entry->key);
        entries_.erase(entry);
    }

    std::size_t budget_;
    Mutex mutex_;
    std::size_t bytes_ GUARDED_BY(mutex_) = 0;
    Entries entries_ GUARDED_BY(mutex_);  // The last used first.
    std::unordered_map<std::string, typename Entries::iterator> index_ GUARDED_BY(mutex_);
};

}  // namespace reprise
