#pragma once

#include <memory>
#include <string>

#include "base/value_store.h"
#include "engine/identity.h"
#include "serving/settings.h"
#include "serving/stored_state.h"
#include "store/disk.h"

namespace reprise::serving {

// A served model's part of the cache folder. On destruction it finishes the writes that are queued.
class CacheFolder {
public:
    // Call it after the load, with the weights' identity from before. If the folder is unusable, the tier is off.
    CacheFolder(const CacheSettings& settings, const engine::Identity& identity, std::string_view chat_template);

    // These are null if the tier is off.
    store::Disk* states() const { return states_.get(); }
    ValueStore* recall() const { return recall_.get(); }
    ValueStore* responses() const { return responses_.get(); }

    const StoredState& found() const { return found_; }
    void log_start() const;

private:
    std::filesystem::path root_;
    std::size_t budget_ = 0;
    StoredState found_;
    std::unique_ptr<store::Disk> states_;
    std::unique_ptr<ValueStore> recall_;
    std::unique_ptr<ValueStore> responses_;
};

std::string describe_budget(std::size_t bytes);

}  // namespace reprise::serving
