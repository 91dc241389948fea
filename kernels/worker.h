#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "sizes.h"

namespace reprise::kernels {

// Counts the pieces of a step that threads have taken. It is never reset, since it knows which step it last counted.
class alignas(kCacheLine) Counter {
public:
    // Takes the next `share`th of the numbers below `limit` that are left, and at least one. Returns the first and the
    // end.
    std::pair<Index, Index> take(std::uint64_t step, Index limit, Index share) {
        const std::uint64_t start = step << kCountBits;
        std::uint64_t seen = state_.load(std::memory_order_relaxed);
        while (true) {
            const auto first = static_cast<Index>(seen >> kCountBits == start >> kCountBits ? seen - start : 0);
            const Index end = first + divide_up(limit - first, share);
            if (first == end || state_.compare_exchange_weak(seen, start + end, std::memory_order_relaxed))
                return {first, end};
        }
    }

private:
    static constexpr unsigned kCountBits = 28;
    std::atomic<std::uint64_t> state_ = 0;
};

using Claims = std::array<Counter, 128>;

// One of the threads that run a step. Use only one of its ways to share work, and only once in a step.
class Worker {
public:
    Worker(int number, int count, Claims& claims, std::uint64_t step)
        : number_(number), count_(count), claims_(&claims), step_(step) {}

    int count() const { return count_; }

    // Calls `work` for this thread's share of the numbers below `pieces`. The threads take them in order.
    template <class Work>
    void share(Index pieces, const Work& work) const {
        if (number_ < pieces) work(number_);
        if (pieces > count_) take_all(0, count_, pieces, pieces, work);
    }

    // Here each thread has a run of neighbouring pieces, so that it reads memory in one stream. Then it helps the
    // others.
    template <class Work>
    void share_in_runs(Index pieces, const Work& work) const {
        if (pieces <= count_) {
            share(pieces, work);
            return;
        }
        constexpr Index kShare = 4;  // Taking stalls a core, so it takes much while much is left.
        const Index runs = std::min<Index>(count_, std::ssize(*claims_));
        for (Index i = 0; i < runs; ++i) {
            const Index run = (number_ + i) % runs;
            take_all(run, pieces * run / runs, pieces * (run + 1) / runs, kShare, work);
        }
    }

private:
    template <class Work>
    void take_all(Index counter, Index first, Index end, Index share, const Work& work) const {
        while (true) {
            const auto [from, to] = (*claims_)[counter].take(step_, end - first, share);
            if (from == to) return;
            for (Index piece = first + from; piece < first + to; ++piece) work(piece);
        }
    }

    int number_;
    int count_;
    Claims* claims_;
    std::uint64_t step_;
};

}  // namespace reprise::kernels
