#include "explain/watch.h"

#include <atomic>
#include <utility>

namespace reprise::explain {
namespace {

std::atomic<std::uint64_t> watched_requests = 0;

}  // namespace

Watch::Watch() : id_(++watched_requests) {}

void Watch::note_status(scheduler::Status status) {
    const Lock lock(mutex_);
    if (state_.first && state_.status != scheduler::Status::running) seconds_aside_ += state_.in_status.seconds();
    state_.status = status;
    state_.in_status = {};
}

bool Watch::note_progress(const scheduler::Progress& progress) {
    const Lock lock(mutex_);
    state_.latest = progress;
    state_.latest.seconds -= seconds_aside_;
    state_.since_latest = {};
    if (state_.first) return false;
    state_.first = progress;
    return true;
}

void Watch::note_token(std::string_view text) {
    const Lock lock(mutex_);
    if (state_.generated++ == 0) state_.since_first_token = {};
    text_ += text;
}

Watch::State Watch::state() const {
    const Lock lock(mutex_);
    return state_;
}

std::string Watch::take_text() {
    const Lock lock(mutex_);
    return std::exchange(text_, {});
}

}  // namespace reprise::explain
