#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "types/token.h"

namespace reprise::engine {

// Follows which cell each token lies in. libllama does not report that, so this picks cells as it does: the first free
// ones after the last that was taken or freed. The number of cells in use is exact, and their order is an estimate.
class CellMap {
public:
    CellMap(int owners, int size) : owners_(owners), users_(size) {}

    int used() const { return used_; }

    // Cuts the owner's tokens, or appends new ones, so that they end at `end`.
    void resize(int id, int end) {
        Owner& owner = owners_[id];
        for (; !owner.cells.empty() && owner.end() > end; owner.cells.pop_back()) give_up(owner.cells.back());
        owner.first = std::min(owner.first, end);
        if (next_ > used_ + (2 * (end - owner.end()))) next_ = 0;
        while (owner.end() < end) owner.cells.push_back(take());
    }

    // `target` now consists of the cells that `source` has for the tokens [from, to).
    void share(int source, int target, int from, int to) {
        resize(target, 0);
        const auto cells = owners_[source].cells.begin() + (from - owners_[source].first);
        owners_[target] = {.first = from, .cells = {cells, cells + (to - from)}};
        for (const int cell : owners_[target].cells) ++users_[cell];
    }

    // Whether `source` still has all the cells that it shared with `target`.
    bool still_shares(int source, int target) const {
        const Owner& lender = owners_[source];
        const Owner& part = owners_[target];
        return part.cells.empty() || (lender.end() >= part.end() && lender.at(part.end() - 1) == part.cells.back());
    }

    // The number of stretches of adjacent cells that hold the tokens [from, to).
    int runs(int id, int from, int to) const {
        int runs = 0;
        for (int i = from; i < to; ++i) runs += i == from || owners_[id].at(i) != owners_[id].at(i - 1) + 1 ? 1 : 0;
        return runs;
    }

private:
    struct Owner {
        int first = 0;  // The token that lies in the first of its cells.
        std::vector<int> cells;

        int end() const { return first + count(cells); }
        int at(int token) const { return cells[token - first]; }
    };

    int take() {
        if (used_ == count(users_)) users_.push_back(0);
        for (next_ %= count(users_); users_[next_] > 0;) next_ = (next_ + 1) % count(users_);
        users_[next_] = 1;
        ++used_;
        return next_++;
    }

    void give_up(int cell) {
        if (--users_[cell] > 0) return;
        --used_;
        next_ = std::min(next_, cell);
    }

    std::vector<Owner> owners_;
    std::vector<std::uint16_t> users_;  // This many owners have each cell.
    int used_ = 0;
    int next_ = 0;
};

}  // namespace reprise::engine
