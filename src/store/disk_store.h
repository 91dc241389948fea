#pragma once

#include <atomic>
#include <map>
#include <unordered_map>

#include "base/mutex.h"
#include "base/task_queue.h"
#include "store/folder.h"
#include "store/quota.h"

namespace reprise::store {

// One model's state as files in a cache folder, which other models and other servers may share.
//
// The folder is the only record. `listed_` is what it will hold once the queued changes are made, so a scan of the
// folder says nothing about names that have one queued.
class DiskStore final : public Disk {
public:
    // `about` is the model's identity. `budget` is for the state of all models: what was used least recently makes way.
    DiskStore(const Layout& layout, const std::string& about, std::size_t budget);

    std::size_t budget() const override { return budget_; }
    std::optional<std::vector<Listed>> changed_listing(bool even_unchanged) override;

    bool takes_writes() const override { return folder_.takes_writes(); }
    std::future<bool> write(FileHeader header, std::span<const std::byte> state) override;
    std::future<Loaded> read(const std::string& name) override;
    void remove(const std::string& name) override;
    void touch(std::vector<std::string> names) override;

    double now() const override { return age_.seconds(); }

private:
    bool is_in_use(const File& file);
    void queue_change(const std::string& name, std::function<void()> change) REQUIRES(mutex_);
    bool shrink_budget(std::size_t wanted);
    void set_budget(std::size_t budget);
    void review();
    void forget(const std::string& name);
    void scan_if_changed();
    std::vector<std::string> drop_vanished_and_find_new();
    void adopt(const std::string& name);

    std::size_t full_budget_;
    std::atomic<std::size_t> budget_;  // It is lower for a while after the disk has been full.
    double started_;                   // It is in seconds since 1970, like the files' times.
    Stopwatch age_;
    Folder folder_;

    Mutex mutex_;
    std::map<std::string, Listed> listed_ GUARDED_BY(mutex_);
    std::unordered_map<std::string, int> queued_changes_ GUARDED_BY(mutex_);
    bool changed_ GUARDED_BY(mutex_) = true;

    // These belong to the writer's thread.
    Quota quota_;
    double shrunk_at_ = 0;
    bool has_written_since_shrink_ = true;
    bool has_warned_ = false;
    double next_scan_ = 0;
    std::optional<std::int64_t> scanned_;                    // The folder's time at the last scan.
    std::unordered_map<std::string, std::int64_t> refused_;  // Unusable files that are still there, with their times.

    std::unique_ptr<TaskQueue> writer_;
    TaskQueue reader_;
};

}  // namespace reprise::store
