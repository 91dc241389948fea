#include "explain/divergence.h"

#include <unordered_set>

namespace reprise::explain {

int count_repeated(TokenSpan fresh, TokenSpan old) {
    constexpr int kRun = 8;  // Shorter runs of tokens recur by chance.
    if (count(fresh) < kRun) return 0;
    std::unordered_set<std::string_view> runs;
    for (int at = 0; at + kRun <= count(old); at += kRun) runs.insert(bytes_of(old.subspan(at, kRun)));
    int repeated = 0;
    for (int at = 0; at + kRun <= count(fresh);) {
        const bool is_repeated = runs.contains(bytes_of(fresh.subspan(at, kRun)));
        repeated += is_repeated ? kRun : 0;
        at += is_repeated ? kRun : 1;
    }
    return repeated;
}

}  // namespace reprise::explain
