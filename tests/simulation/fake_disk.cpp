#include "fake_disk.h"

#include <ranges>

namespace reprise::simulation {
namespace {

double seconds_in(std::chrono::milliseconds timeout) { return std::chrono::duration<double>(timeout).count(); }

}  // namespace

std::optional<std::vector<store::Listed>> FakeDisk::changed_listing(bool even_unchanged) {
    if (!even_unchanged) return std::nullopt;
    std::vector<store::Listed> all;
    std::ranges::transform(std::views::values(files_), std::back_inserter(all), &File::listed);
    return all;
}

double FakeDisk::enqueue(Queue& queue, double seconds, std::function<void()> done) {
    const double end = queue.emplace_back((queue.empty() ? now() : queue.back()) + seconds);
    clock_.at(end, [&queue, done = std::move(done)] {
        queue.pop_front();
        done();
    });
    return end;
}

std::future<bool> FakeDisk::write(store::FileHeader header, std::span<const std::byte> state) {
    const std::string name = header.name();
    const std::size_t bytes = header.file_bytes();
    const Stamp stamp = contents_.of(state);
    require(!files_.contains(name), "a write of a file that is there");
    const auto written = std::make_shared<std::promise<bool>>();
    const double end = enqueue(writes_, static_cast<double>(bytes) / drive_.write_rate, [=, this] {
        require(contents_.of(state) == stamp, "a buffer that was reused during its write");
        written->set_value(true);
    });
    files_[name] = {
        .listed = {.name = name, .header = std::make_shared<store::FileHeader>(std::move(header)), .last_used = now()},
        .stamp = stamp,
        .written_at = end};
    bytes_ += bytes;
    traffic_.written += bytes;
    traffic_.peak = std::max(traffic_.peak, bytes_);
    return written->get_future();
}

std::future<store::Loaded> FakeDisk::read(const std::string& name) {
    require(files_.contains(name) && files_[name].written_at <= now(), "a read of a file that is not there");
    const Stamp& stamp = files_[name].stamp;
    const store::Loaded loaded{.state = std::make_shared<store::Buffer>(stamp.bytes),
                               .seconds = static_cast<double>(stamp.bytes) / drive_.read_rate};
    contents_.put(loaded.state->bytes(), stamp);
    traffic_.kv_read += stamp.is_checkpoint ? 0 : stamp.bytes;
    const auto result = std::make_shared<std::promise<store::Loaded>>();
    enqueue(reads_, loaded.seconds, [=] { result->set_value(loaded); });
    return result->get_future();
}

void FakeDisk::remove(const std::string& name) {
    const auto file = files_.extract(name);
    if (file.empty()) return;
    bytes_ -= file.mapped().listed.header->file_bytes();
    ++traffic_.removed;
}

void FakeDisk::touch(std::vector<std::string> names) {
    for (int i = 0; i < count(names); ++i) {
        if (const auto file = files_.find(names[i]); file != files_.end())
            file->second.listed.last_used = now() + (1e-6 * i);
    }
}

template <class Result>
bool FakeDisk::await(const Queue& queue, const std::future<Result>& result, double seconds) {
    const double deadline = now() + seconds;
    while (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
        if (now() >= deadline) return false;
        clock_.pass_until(std::min(deadline, queue.front()), Activity::waiting);
    }
    return true;
}

bool FakeDisk::await_write(const std::future<bool>& written, std::optional<std::chrono::milliseconds> timeout) {
    return await(writes_, written, timeout ? seconds_in(*timeout) : INFINITY);
}

bool FakeDisk::await_read(const std::future<store::Loaded>& read, std::chrono::milliseconds timeout) {
    return await(reads_, read, seconds_in(timeout));
}

}  // namespace reprise::simulation
