#include "serving/stored_files.h"

#include <algorithm>
#include <limits>

#include "base/text.h"
#include "kv/rebuild_from_disk.h"
#include "serving/downloads.h"
#include "store/frame.h"

namespace reprise::serving {
namespace {

std::shared_ptr<const store::FileHeader> header_if_sound(const std::filesystem::path& file) {
    try {
        return std::make_shared<const store::FileHeader>(store::read_header(file));
    } catch (const std::exception&) {
        return nullptr;
    }
}

}  // namespace

void StoredFiles::note_load(const LoadedModel& model) {
    Place loaded;
    if (const store::Disk* disk = model.runner ? model.runner->cache_folder().states() : nullptr) {
        loaded = {.folder = store::Layout(settings_.cache.folder).model_folder(model.runner->identity().text),
                  .budget = disk->budget()};
    }
    const Lock lock(mutex_);
    place_ = std::move(loaded);
    headers_.clear();
}

StoredFiles::Place StoredFiles::guess_place() const {
    const store::Layout layout(settings_.cache.folder);
    const std::optional<std::size_t> given = settings_.cache.disk;
    if (given == std::size_t{0} || layout.root().empty()) return {};
    Place guess{.budget = store::Shares(given ? *given : layout.default_budget()).state};
    const std::string stamp = engine::Weights::of(with_stored_downloads(settings_).model.path).stamp;
    double last_use = 0;
    for (const std::filesystem::path& folder : layout.model_folders()) {
        if (engine::Weights::named_in(read_text_file(folder / store::kAbout)).stamp != stamp) continue;
        for (const store::File& file : store::files_in(folder)) {
            if (file.last_used > last_use) guess.folder = folder;
            last_use = std::max(last_use, file.last_used);
        }
    }
    return guess;
}

StoredFiles::Place StoredFiles::place() {
    const Lock lock(mutex_);
    if (!place_) place_ = guess_place();
    return *place_;
}

DiskUse StoredFiles::use() {
    const auto [folder, budget] = place();
    DiskUse use{.budget = budget};
    if (budget == 0) return use;
    for (const store::File& file : store::Layout(settings_.cache.folder).state_files()) {
        use.used += file.bytes;
        if (file.path.parent_path() == folder) use.own += file.bytes;
    }
    return use;
}

std::size_t StoredFiles::own_bytes() { return store::total_bytes(store::files_in(place().folder)); }

cache::TreeSnapshot StoredFiles::snapshot(const Scope& scope) {
    const std::vector<store::File> files = store::files_in(place().folder);
    std::vector<store::Listed> listed;
    {
        const Lock lock(mutex_);
        const auto known = std::exchange(headers_, {});
        for (const store::File& file : files) {
            const auto found = known.find(file.path);
            const auto header = found == known.end() ? header_if_sound(file.path) : found->second;
            headers_.emplace(file.path, header);
            if (header && header->scope == scope)
                listed.push_back(
                    {.name = file.path.filename().string(), .header = header, .last_used = file.last_used});
        }
    }
    // The model's shape is not known without a load. This one takes every block and every checkpoint.
    constexpr int kUnlimited = std::numeric_limits<int>::max();
    cache::PrefixTree tree({.recurrent = true}, kUnlimited);
    kv::rebuild_from_disk(tree, std::move(listed), kUnlimited);
    return cache::TreeSnapshot::of(tree.radix_tree(), scope);
}

}  // namespace reprise::serving
