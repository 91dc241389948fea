// Bounds the requests in progress, and the memory of their bodies.
#pragma once

#include <chrono>
#include <string_view>

#include "base/mutex.h"

namespace reprise::api {

inline constexpr std::size_t kLargestBody = std::size_t{64} << 20U;

// Thread-safe.
class Admission {
public:
    // One request's share of the limits, held from its headers to the end of its reply.
    class Pass {
    public:
        // Throws serving::Unavailable if --max-requests are already in progress.
        explicit Pass(Admission& admission);
        Pass(const Pass&) = delete;
        Pass& operator=(const Pass&) = delete;
        ~Pass();

        // Books the next piece of the body. Throws serving::Unavailable if the bodies together would be too large.
        void book(std::string_view piece);
        void release_body();

    private:
        Admission& admission_;
        std::size_t weight_ = 0;
    };

    explicit Admission(int max_requests) : max_requests_(max_requests) {}

    // Returns once no request is in progress, or the time is up.
    void wait_until_empty(std::chrono::milliseconds timeout);

private:
    int max_requests_;
    Mutex mutex_;
    Condition left_;
    int requests_ GUARDED_BY(mutex_) = 0;
    std::size_t weight_ GUARDED_BY(mutex_) = 0;
};

}  // namespace reprise::api
