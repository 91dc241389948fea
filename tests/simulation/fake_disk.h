#pragma once

#include <deque>
#include <map>

#include "clock.h"
#include "contents.h"
#include "hardware.h"
#include "store/disk.h"

namespace reprise::simulation {

// Files in memory. Writes queue behind writes and reads behind reads, each at the drive's rate.
class FakeDisk : public store::Disk {
public:
    // In bytes.
    struct Traffic {
        std::size_t written = 0;
        std::size_t kv_read = 0;
        std::size_t peak = 0;
        int removed = 0;  // Files.
    };

    FakeDisk(const Drive& drive, Clock& clock, Contents& contents)
        : drive_(drive), clock_(clock), contents_(contents) {}

    const Traffic& traffic() const { return traffic_; }

    std::size_t budget() const override { return drive_.budget; }
    std::optional<std::vector<store::Listed>> changed_listing(bool even_unchanged) override;
    bool takes_writes() const override { return true; }
    std::future<bool> write(store::FileHeader header, std::span<const std::byte> state) override;
    std::future<store::Loaded> read(const std::string& name) override;
    void remove(const std::string& name) override;
    void touch(std::vector<std::string> names) override;
    double now() const override { return clock_.now(); }
    bool await_write(const std::future<bool>& written, std::optional<std::chrono::milliseconds> timeout) override;
    bool await_read(const std::future<store::Loaded>& read, std::chrono::milliseconds timeout) override;

private:
    struct File {
        store::Listed listed;
        Stamp stamp;
        double written_at = 0;
    };
    using Queue = std::deque<double>;  // When each transfer that is under way ends.

    double enqueue(Queue& queue, double seconds, std::function<void()> done);
    template <class Result>
    bool await(const Queue& queue, const std::future<Result>& result, double seconds);

    Drive drive_;
    Clock& clock_;
    Contents& contents_;
    std::map<std::string, File> files_;
    std::size_t bytes_ = 0;
    Queue writes_;
    Queue reads_;
    Traffic traffic_;
};

}  // namespace reprise::simulation
