#include "store/disk_store.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "base/os.h"
#include "base/units.h"

namespace reprise::store {
namespace {

using Clock = std::chrono::system_clock;

// File times are coarse: a second change within this long may leave a folder's time as it was.
constexpr double kTimeGrainSeconds = 2;
// A folder is scanned at most once a second for each so many files, which bounds the share of time that scans take.
constexpr double kScannedFilesPerSecond = 2000;
// When the disk is full, the budget becomes what is stored less this part of it, and stays so for this long.
constexpr std::size_t kShrinkDivisor = 16;
constexpr double kShrunkSeconds = 60;

double seconds_of(Clock::time_point time) { return std::chrono::duration<double>(time.time_since_epoch()).count(); }

}  // namespace

DiskStore::DiskStore(const Layout& layout, const std::string& about, std::size_t budget)
    : full_budget_(budget),
      budget_(budget),
      started_(seconds_of(Clock::now())),
      folder_(layout.model_folder(about), about),
      quota_(
          budget, [layout] { return layout.state_files(); }, Quota::kSlackDivisor,
          [this](const File& file) { return is_in_use(file); }) {
    quota_.trim();
    for (const std::filesystem::path& folder : layout.model_folders()) {
        remove_abandoned(folder);
        if (folder != folder_.path()) remove_if_unused(folder);
    }
    folder_.prepare();
    scan_if_changed();
    writer_ = std::make_unique<TaskQueue>([this] { review(); });
    writer_->add(os::lower_thread_priority);
}

std::optional<std::vector<Listed>> DiskStore::changed_listing(bool even_unchanged) {
    const Lock lock(mutex_);
    if (!std::exchange(changed_, false) && !even_unchanged) return std::nullopt;
    std::vector<Listed> listing;
    listing.reserve(listed_.size());
    for (const auto& [name, file] : listed_) listing.push_back(file);
    return listing;
}

std::future<bool> DiskStore::write(FileHeader header, std::span<const std::byte> state) {
    header.state_bytes = state.size();
    const Listed file{header.name(), std::make_shared<const FileHeader>(std::move(header)), seconds_of(Clock::now())};
    const auto result = std::make_shared<std::promise<bool>>();
    const Lock lock(mutex_);
    listed_[file.name] = file;
    queue_change(file.name, [this, file, state, result, budget = budget()] {
        const std::size_t bytes = file.header->file_bytes();
        // If the budget has shrunk meanwhile, the caller evicts first, since it knows what is worth least.
        const bool written = takes_writes() && budget_ >= budget && quota_.make_room(bytes) &&
                             folder_.write(file.name, *file.header, state, [&] { return shrink_budget(bytes); });
        has_written_since_shrink_ = has_written_since_shrink_ || written;
        if (!written) forget(file.name);
        result->set_value(written);
    });
    return result->get_future();
}

std::future<Loaded> DiskStore::read(const std::string& name) {
    const auto result = std::make_shared<std::promise<Loaded>>();
    reader_.add([this, name, result] {
        const Stopwatch watch;
        std::shared_ptr<Buffer> state = folder_.state(name);
        if (!state) forget(name);
        result->set_value({.state = std::move(state), .seconds = watch.seconds()});
    });
    return result->get_future();
}

void DiskStore::remove(const std::string& name) {
    const Lock lock(mutex_);
    if (listed_.erase(name) == 0) return;  // It could not be read, which need not be its own fault.
    queue_change(name, [this, name, path = folder_.path() / name] {
        const auto status = os::status_of(path);
        if (!status) return;
        if (remove_file(path)) {
            quota_.release(status->bytes);
        } else {
            refused_[name] = status->changed_ns;
        }
    });
}

void DiskStore::touch(std::vector<std::string> names) {
    const auto time_of = [start = Clock::now()](std::size_t index) { return start + std::chrono::microseconds(index); };
    const Lock lock(mutex_);
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (const auto file = listed_.find(names[i]); file != listed_.end())
            file->second.last_used = seconds_of(time_of(i));
    }
    writer_->add([this, time_of, names = std::move(names)] {
        for (std::size_t i = 0; i < names.size(); ++i) folder_.touch(names[i], time_of(i));
    });
}

// What has not been used since the start competes with other models' files by its time.
bool DiskStore::is_in_use(const File& file) {
    const Lock lock(mutex_);
    const auto listed = listed_.find(file.path.filename().string());
    return file.path.parent_path() == folder_.path() && listed != listed_.end() && listed->second.last_used >= started_;
}

void DiskStore::queue_change(const std::string& name, std::function<void()> change) {
    ++queued_changes_[name];
    writer_->add([this, name, change = std::move(change)] {
        change();
        const Lock lock(mutex_);
        if (--queued_changes_[name] == 0) queued_changes_.erase(name);
    });
}

// The caller learns of it from the result of its read or write.
void DiskStore::forget(const std::string& name) {
    const Lock lock(mutex_);
    listed_.erase(name);
}

// Returns whether a smaller budget is likely to make room. On a disk with snapshots, removing files frees nothing.
bool DiskStore::shrink_budget(std::size_t wanted) {
    const std::size_t stored = quota_.recount();
    if (stored < 2 * wanted || !std::exchange(has_written_since_shrink_, false)) return false;
    set_budget(std::min(budget(), stored - (stored / kShrinkDivisor)));
    shrunk_at_ = now();
    if (!std::exchange(has_warned_, true))
        spdlog::warn("the disk is full at {} of KV cache, so the least valuable state makes way",
                     describe_size(stored));
    return true;
}

void DiskStore::set_budget(std::size_t budget) {
    budget_ = budget;
    quota_.set_budget(budget);
}

void DiskStore::review() {
    if (budget_ < full_budget_ && now() - shrunk_at_ > kShrunkSeconds) {
        set_budget(full_budget_);
        has_written_since_shrink_ = true;
    }
    quota_.review();
    if (now() >= next_scan_) scan_if_changed();
}

void DiskStore::scan_if_changed() {
    const os::FileStatus status = os::status_of(folder_.path()).value_or(os::FileStatus());
    if (scanned_ == status.modified_ns) return;
    const bool settled = std::abs(seconds_of(Clock::now()) - status.modified_seconds()) > kTimeGrainSeconds;
    scanned_ = settled ? std::optional(status.modified_ns) : std::nullopt;
    for (const std::string& name : drop_vanished_and_find_new()) adopt(name);
}

std::vector<std::string> DiskStore::drop_vanished_and_find_new() {
    std::unordered_set<std::string> present;
    for (const std::filesystem::path& path : paths_in(folder_.path())) present.insert(path.filename().string());
    next_scan_ = now() + (static_cast<double>(present.size()) / kScannedFilesPerSecond);
    std::vector<std::string> missing;
    {
        const Lock lock(mutex_);
        for (const std::string& name : std::views::keys(listed_)) {
            if (present.erase(name) == 0 && !queued_changes_.contains(name)) missing.push_back(name);
        }
    }
    // A listing can fail, as for want of descriptors. The engine thread takes the mutex, so no disk is asked under it.
    for (const std::string& name : missing) {
        if (os::status_of(folder_.path() / name)) continue;
        const Lock lock(mutex_);
        if (!queued_changes_.contains(name) && listed_.erase(name) > 0) changed_ = true;
    }
    return {present.begin(), present.end()};
}

void DiskStore::adopt(const std::string& name) {
    const auto status = os::status_of(folder_.path() / name);
    const auto refusal = refused_.find(name);
    if (!status || (refusal != refused_.end() && refusal->second == status->changed_ns)) return;
    std::shared_ptr<const FileHeader> header = folder_.header(name);
    if (!header) {
        refused_[name] = status->changed_ns;
        return;
    }
    const Lock lock(mutex_);
    if (queued_changes_.contains(name)) return;
    listed_[name] = {.name = name, .header = std::move(header), .last_used = status->modified_seconds()};
    changed_ = true;
}

}  // namespace reprise::store
