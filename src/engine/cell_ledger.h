#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "types/token.h"

namespace reprise::engine {

// Counts the KV cells in use, which libllama does not report. Forked sequences share the cells of a prefix.
class CellLedger {
public:
    explicit CellLedger(int sequences) : lengths_(sequences), shared_(sequences, std::vector<int>(sequences)) {}

    const std::vector<int>& lengths() const { return lengths_; }

    void resize(int sequence, int length) {
        lengths_[sequence] = length;
        for (int other = 0; other < count(lengths_); ++other) {
            share(sequence, other, std::min(length, shared_[sequence][other]));
        }
    }

    // `target` now consists of the first `length` cells of `source`.
    void fork(int source, int target, int length) {
        lengths_[target] = length;
        for (int other = 0; other < count(lengths_); ++other) {
            if (other != target)
                share(target, other, other == source ? length : std::min(length, shared_[source][other]));
        }
    }

    // The cells that would be in use if each sequence were cut down to the given length.
    int cells(std::span<const int> lengths) const {
        int total = 0;
        for (int i = 0; i < count(lengths); ++i) {
            int counted = 0;
            for (int j = 0; j < i; ++j) counted = std::max(counted, std::min({shared_[i][j], lengths[i], lengths[j]}));
            total += lengths[i] - counted;
        }
        return total;
    }

private:
    void share(int a, int b, int length) { shared_[a][b] = shared_[b][a] = length; }

    std::vector<int> lengths_;
    std::vector<std::vector<int>> shared_;
};

}  // namespace reprise::engine
