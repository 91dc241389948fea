// The routes that are about the server's models, loaded or not.
#pragma once

#include "api/http/delivery.h"
#include "serving/catalog.h"

namespace reprise::api {

struct CatalogCall {
    serving::Catalog& catalog;
    std::string name;  // The request's `model`, or empty.
    bool may_load;
    Connection connection;
};

// Captures a model's /v1/models and /props answers, which are served while it is unloaded.
Json portray(const serving::ServedModel& model);

const char* status_name(serving::Catalog::Status status);

Json health(const CatalogCall& call);
Json list_catalog(const CatalogCall& call);
// Returns the list's entry for the model of that name.
Json describe_listed_model(const CatalogCall& call);
// Follows the models' changes of status from now on. The feed must not outlive the catalog.
Feed watch_models(const CatalogCall& call);
Json catalog_properties(const CatalogCall& call);
Json change_properties(const CatalogCall& call);
Json load_model(const CatalogCall& call);
Json unload_model(const CatalogCall& call);

}  // namespace reprise::api
