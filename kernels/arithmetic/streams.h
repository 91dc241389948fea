// A core reads several long streams from memory a quarter faster than one. So with few tokens, the rows that are
// multiplied together lie far apart, and each is followed by its neighbour.
#pragma once

#include <algorithm>

#include "../sets/vectors.h"

namespace reprise::kernels::REPRISE_SET {

// How far ahead a stream is fetched. The processor's own prefetcher stops at the end of each page.
inline constexpr Index kStreamLead = 448;

struct RowSet {
    Index first;
    Index apart;
    Index repeated;  // The last set of a matrix may begin with rows that another has.

    template <class Vector>
    void write(Vector values, float* results) const {
        UNROLLED_FOR (i, Index{sizeof(Vector) / sizeof(float)}) {
            if (i >= repeated) results[first + (i * apart)] = values[i];
        }
    }
};

template <Index Count>
class Streams {
public:
    // An odd length keeps the streams from meeting in one set of the CPU's cache.
    Streams(Index total, bool is_spread)
        : total_(total), length_(is_spread ? (total / Count) - 1 + (total / Count % 2) : 0) {}

    // The rows to compute in place of `Count` rows from `row` on.
    RowSet rows_for(Index row) const {
        if (row / Count < length_) return {.first = row / Count, .apart = length_, .repeated = 0};
        const Index first = std::min(row, total_ - Count);
        return {.first = first, .apart = 1, .repeated = row - first};
    }

private:
    Index total_;
    Index length_;
};

}  // namespace reprise::kernels::REPRISE_SET
