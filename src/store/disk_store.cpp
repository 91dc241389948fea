#include "store/disk_store.h"

#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/os.h"

namespace reprise::store {
namespace {

using Clock = std::chrono::system_clock;

// File times are coarse: a second change within this long may leave a folder's time as it was.
constexpr double kTimeGrainSeconds = 2;

double seconds_of(Clock::time_point time) { return std::chrono::duration<double>(time.time_since_epoch()).count(); }

}  // namespace

DiskStore::DiskStore(const Layout& layout, const std::string& about, std::size_t budget)
    : budget_(budget),
      started_(seconds_of(Clock::now())),
      folder_(layout.model_folder(about), about),
      quota_(budget, [layout] { return layout.state_files(); }, [this](const File& file) { return is_in_use(file); }) {
    quota_.trim();
    for (const std::filesystem::path& folder : layout.model_folders()) {
        remove_abandoned(folder);
        if (folder != folder_.path()) remove_if_unused(folder);
    }
    folder_.prepare();
    scan_if_changed();
    writer_ = std::make_unique<TaskQueue>([this] {
        quota_.review();
        scan_if_changed();
    });
    writer_->add(os::lower_thread_priority);
}

std::optional<std::vector<Listed>> DiskStore::changed_listing(bool even_unchanged) {
    const std::scoped_lock lock(mutex_);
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
    const std::scoped_lock lock(mutex_);
    listed_[file.name] = file;
    queue_change(file.name, [this, file, state, result] {
        const bool written = takes_writes() && quota_.make_room(file.header->file_bytes()) &&
                             folder_.write(file.name, *file.header, state);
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
    const std::scoped_lock lock(mutex_);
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
    const std::scoped_lock lock(mutex_);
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
    const std::scoped_lock lock(mutex_);
    const auto listed = listed_.find(file.path.filename().string());
    return file.path.parent_path() == folder_.path() && listed != listed_.end() && listed->second.last_used >= started_;
}

// Needs the mutex.
void DiskStore::queue_change(const std::string& name, std::function<void()> change) {
    ++queued_changes_[name];
    writer_->add([this, name, change = std::move(change)] {
        change();
        const std::scoped_lock lock(mutex_);
        if (--queued_changes_[name] == 0) queued_changes_.erase(name);
    });
}

// The caller learns of it from the result of its read or write.
void DiskStore::forget(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    listed_.erase(name);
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
    const std::scoped_lock lock(mutex_);
    const auto has_vanished = [&](const auto& file) {
        return present.erase(file.first) == 0 && !queued_changes_.contains(file.first) &&
               !os::status_of(folder_.path() / file.first);  // A listing can fail, as for want of descriptors.
    };
    if (std::erase_if(listed_, has_vanished) > 0) changed_ = true;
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
    const std::scoped_lock lock(mutex_);
    if (queued_changes_.contains(name)) return;
    listed_[name] = {.name = name, .header = std::move(header), .last_used = status->modified_seconds()};
    changed_ = true;
}

}  // namespace reprise::store
