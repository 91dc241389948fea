// Decides whose entries make way in a store that all scopes share, so that one client cannot crowd out the others.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "types/scope.h"

namespace reprise::explain {

// Something that a scope keeps in the store. Its tenant is the API key, which can have a scope for each salt.
struct Holding {
    std::string_view tenant;
    std::string_view scope;
    std::size_t size = 0;
    std::uint64_t last_use = 0;
};

// Returns the largest scope of the largest tenant, and of equal ones the least recently used. There must be a holding.
Scope scope_to_shrink(std::span<const Holding> holdings);

}  // namespace reprise::explain
