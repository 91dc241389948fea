#include "serving/cache_folder.h"

#include <spdlog/spdlog.h>

#include "base/units.h"
#include "store/disk_store.h"
#include "store/file_value_store.h"

namespace reprise::serving {

CacheFolder::CacheFolder(const CacheSettings& settings, const engine::Identity& identity,
                         std::string_view chat_template) {
    if (settings.disk == std::size_t{0}) return;
    const store::Layout layout(settings.folder);
    if (layout.root().empty()) {
        spdlog::warn("there is no folder for the disk cache: set HOME, or give --cache-dir");
        return;
    }
    if (!identity.weights.unchanged()) {
        spdlog::warn("the model's file changed while it was loading, so the disk cache cannot be used");
        return;
    }
    root_ = layout.root();
    budget_ = settings.disk ? *settings.disk : layout.default_budget();
    found_ = StoredState::in(layout, identity);
    const store::Shares shares(budget_);
    states_ = std::make_unique<store::DiskStore>(layout, identity.text, shares.state);
    const auto values = [&](std::string_view name, const Digest& section) {
        return std::make_unique<store::FileValueStore>(layout.values_folder(name), shares.each_value_store, section);
    };
    // Recall depends on the vocabulary and the template. A stored response can be continued with any model.
    recall_ = values(store::kRecallStore, digest_of({identity.weights.stamp, chat_template}));
    responses_ = values(store::kResponseStore, "");
}

void CacheFolder::log_start() const {
    if (states_) {
        spdlog::info("conversations are stored on disk in {}: {} (--cache-disk 0 turns this off)", root_.string(),
                     describe_budget(budget_));
        spdlog::info("found on disk: {} of state for this model", describe_size(found_.usable_bytes));
        if (found_.other_bytes > 0) {
            spdlog::info("{} from its last run cannot be used. {}", describe_size(found_.other_bytes),
                         found_.difference);
        }
    } else {
        spdlog::info("the disk cache is off: nothing is stored");
    }
}

std::string describe_budget(std::size_t bytes) {
    return bytes == SIZE_MAX ? "no limit" : "up to " + describe_size(bytes);
}

}  // namespace reprise::serving
