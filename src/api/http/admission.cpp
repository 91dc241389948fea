#include "api/http/admission.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "serving/catalog.h"

namespace reprise::api {
namespace {

// Once parsed, a JSON value takes as much memory as this many bytes of a string.
constexpr std::size_t kValueWeight = 32;
// The parser's limit on values keeps a body below this. What would seem heavier has its commas in strings.
constexpr std::size_t kHeaviestBody = 2 * kLargestBody;
constexpr std::size_t kMaxWeight = 2 * kHeaviestBody;

std::size_t weight_of(std::string_view piece) {
    std::size_t values = 0;
    for (const char c : piece) values += c == ',' || c == '[' || c == ':' ? 1 : 0;
    return piece.size() + (kValueWeight * values);
}

}  // namespace

Admission::Pass::Pass(Admission& admission) : admission_(admission) {
    const Lock lock(admission_.mutex_);
    if (admission_.requests_ >= admission_.max_requests_) {
        throw serving::Unavailable(
            fmt::format("the queue is full: {} requests are in progress (--max-requests)", admission_.requests_));
    }
    ++admission_.requests_;
}

Admission::Pass::~Pass() {
    release_body();
    const Lock lock(admission_.mutex_);
    --admission_.requests_;
    admission_.left_.notify_all();
}

void Admission::Pass::book(std::string_view piece) {
    const std::size_t more = std::min(weight_of(piece), kHeaviestBody - weight_);
    const Lock lock(admission_.mutex_);
    if (admission_.weight_ + more > kMaxWeight) {
        admission_.weight_ -= std::exchange(weight_, 0);  // At once, or all who are still sending could fail together.
        throw serving::Unavailable(
            fmt::format("too many large bodies are in progress: the limit is {} MiB together", kMaxWeight >> 20U));
    }
    admission_.weight_ += more;
    weight_ += more;
}

void Admission::Pass::release_body() {
    const Lock lock(admission_.mutex_);
    admission_.weight_ -= std::exchange(weight_, 0);
}

void Admission::wait_until_empty(std::chrono::milliseconds timeout) {
    const Lock lock(mutex_);
    left_.wait_for(mutex_, timeout, [this]() REQUIRES(mutex_) { return requests_ == 0; });
}

}  // namespace reprise::api
