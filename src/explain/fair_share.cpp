#include "explain/fair_share.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

namespace reprise::explain {

Scope scope_to_shrink(std::span<const Holding> holdings) {
    std::unordered_map<std::string_view, std::size_t> of_tenant;
    std::unordered_map<std::string_view, std::size_t> of_scope;
    for (const Holding& holding : holdings) {
        of_tenant[holding.tenant] += holding.size;
        of_scope[holding.scope] += holding.size;
    }
    const auto rank = [&](const Holding& it) {
        return std::tuple(of_tenant.at(it.tenant), of_scope.at(it.scope), UINT64_MAX - it.last_use);
    };
    return Scope(std::ranges::max(holdings, {}, rank).scope);
}

}  // namespace reprise::explain
