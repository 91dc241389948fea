// What the cache holds for a caller, and what it did with that caller's requests. These routes neither load a model nor
// keep one awake.
#pragma once

#include "api/routes.h"
#include "serving/catalog.h"

namespace reprise::api {

struct CacheCall : Owner {
    serving::Catalog& catalog;
    std::string name;  // The request's `model`, or empty.
    const Parameters& parameters;
};

Json cache_requests(const CacheCall& call);
Json cache_tree(const CacheCall& call);
Json cache_models(const CacheCall& call);

}  // namespace reprise::api
