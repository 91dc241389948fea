#pragma once

#include <atomic>
#include <filesystem>
#include <functional>

#include "base/stopwatch.h"
#include "store/disk.h"

namespace reprise::store {

// One folder of framed files, where a failure costs a log line and never throws.
// One thread at a time may write; any may call the rest.
class Folder {
public:
    // `about`, unless it is empty, is kept beside the files for people to read.
    Folder(std::filesystem::path path, std::string about) : path_(std::move(path)), about_(std::move(about)) {}

    const std::filesystem::path& path() const { return path_; }

    bool takes_writes() const { return age_.seconds() >= paused_until_; }
    // Makes the folder, as every write does if it has gone.
    void prepare();
    // A failure pauses all writes for a minute, unless the disk is full and `makes_room` returns true.
    bool write(
        const std::string& name, const FileHeader& header, std::span<const std::byte> state,
        const std::function<bool()>& makes_room = [] { return false; });

    // These return null if the file cannot be used. A damaged one is removed.
    std::shared_ptr<const FileHeader> header(const std::string& name) const;
    std::shared_ptr<Buffer> state(const std::string& name) const;

    void touch(const std::string& name, std::chrono::system_clock::time_point time) const;

private:
    void make() const;
    void pause(const std::exception& cause);

    std::filesystem::path path_;
    std::string about_;
    Stopwatch age_;
    std::atomic<double> paused_until_ = 0;
    bool failing_ = false;
};

}  // namespace reprise::store
