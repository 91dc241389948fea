#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/cell_map.h"
#include "types/token.h"

namespace reprise::engine {

// Counts the KV cells in use, which libllama does not report. Forked sequences share the cells of a prefix.
class CellLedger {
public:
    // The spares are numbered after the sequences.
    CellLedger(int sequences, int spares, int size)
        : lengths_(sequences), shared_(sequences, std::vector<int>(sequences)), map_(sequences + spares, size) {}

    const std::vector<int>& lengths() const { return lengths_; }
    const CellMap& map() const { return map_; }

    void resize(int sequence, int length) {
        map_.resize(sequence, length);
        lengths_[sequence] = length;
        for (int other = 0; other < count(lengths_); ++other) {
            share(sequence, other, std::min(length, shared_[sequence][other]));
        }
    }

    // `target` now consists of the first `length` cells of `source`.
    void fork(int source, int target, int length) {
        map_.share(source, target, 0, length);
        lengths_[target] = length;
        for (int other = 0; other < count(lengths_); ++other) {
            if (other != target)
                share(target, other, other == source ? length : std::min(length, shared_[source][other]));
        }
    }

    void hold(int sequence, int spare, int from, int to) { map_.share(sequence, spare, from, to); }
    void release(int spare) { map_.resize(spare, 0); }

    // The cells that the sequences would use if each were cut down to the given length.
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
    CellMap map_;
};

}  // namespace reprise::engine
