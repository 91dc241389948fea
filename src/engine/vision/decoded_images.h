#pragma once

#include <list>
#include <memory>
#include <string>

#include "base/mutex.h"

namespace reprise::engine {

class ImageChunks;

// Holds images from their decoding, on a connection's thread, until the engine thread has encoded their last tile.
// Thread-safe.
//
// An image may outlast its request, since a request that only counts tokens is often followed by the real one.
class DecodedImages {
public:
    struct Entry {
        std::string key;
        std::shared_ptr<const ImageChunks> chunks;
        int tokens = 0;
        std::weak_ptr<const void> request;  // The entry is not evicted before this expires.
    };

    // Keeps the image if it fits the budget or is the only one. The engine thread passes `is_in_use`, which overrides
    // the budget for the one image that each running request is prefilling.
    void add(Entry entry, bool is_in_use) {
        const Lock lock(mutex_);
        int total = entry.tokens;
        for (const Entry& held : entries_) total += held.tokens;
        entries_.remove_if([&](const Entry& held) {
            const bool evicts = total > kMaxTokens && held.request.expired();
            if (evicts) total -= held.tokens;
            return evicts;
        });
        if (total <= kMaxTokens || entries_.empty() || is_in_use) entries_.push_back(std::move(entry));
    }

    std::shared_ptr<const ImageChunks> find(const std::string& key) {
        const Lock lock(mutex_);
        for (const Entry& held : entries_) {
            if (held.key == key) return held.chunks;
        }
        return nullptr;
    }

    void erase(const std::string& key) {
        const Lock lock(mutex_);
        entries_.remove_if([&](const Entry& held) { return held.key == key; });
    }

private:
    // libmtmd does not report a chunk's bytes. A token's f32 pixels take 12 KiB with Qwen3.5, and 48 KiB with SmolVLM.
    static constexpr int kMaxTokens = 8192;

    Mutex mutex_;
    std::list<Entry> entries_ GUARDED_BY(mutex_);  // Oldest first.
};

}  // namespace reprise::engine
