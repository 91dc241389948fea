// Routes a request that has passed the gate: claims its model, calls its handler, and sends the answer.
#pragma once

#include <functional>
#include <initializer_list>

#include "api/http/admission.h"
#include "api/http/gate.h"
#include "api/native/cache_routes.h"
#include "api/native/catalog_routes.h"
#include "api/routes.h"

namespace reprise::api {

class Router {
public:
    // A part like "/:id" is a parameter. A POST to a path that has one may come without a body. "/(.+)" is the name of
    // a model, which may have slashes.
    using Paths = std::initializer_list<const char*>;

    // The arguments are not owned, and must outlive the router.
    Router(const Settings& settings, const Gate& gate, Admission& admission, serving::Catalog& catalog)
        : settings_(settings), gate_(gate), admission_(admission), catalog_(catalog) {}

    // These routes wait for their model to load, and reset its idle timer.
    void post(Paths paths, Json (*route)(const Call&));
    void post(Paths paths, Exchange (*route)(const Call&));
    void get_and_delete(Paths paths, Json (*get_route)(const Call&), Json (*delete_route)(const Call&));
    // These routes neither load a model nor keep it awake. `absent` is the answer while it is not loaded.
    void get(Paths paths, Json (*route)(const Call&), const Json& absent);
    void get(Paths paths, Document (*route)(const Call&), const Document& absent);
    // These need no model.
    void get(Paths paths, Json (*route)(const CacheCall&));
    void get(Paths paths, Json (*route)(const CatalogCall&));
    void get(Paths paths, Feed (*route)(const CatalogCall&));
    void post(Paths paths, Json (*route)(const CatalogCall&));

    std::vector<Route> routes() const;
    // Installs the routes, after the last has been added. The router must outlive the server.
    void serve(httplib::Server& server) const;

private:
    class Visit;
    using Handler = std::function<void(const std::shared_ptr<Visit>&, httplib::Response&)>;
    using Bodiless = std::vector<std::pair<std::string, httplib::Server::Handler>>;

    static Handler once_loaded(Json (*route)(const Call&));
    void add_to(Bodiless& routes, Paths paths, const Handler& handle);
    void add_post(Paths paths, const Handler& handle);
    void converse(Exchange (*route)(const Call&), const std::shared_ptr<Visit>& visit,
                  httplib::Response& response) const;
    static void send_whole(Exchange (*route)(const Call&), const std::shared_ptr<Visit>& visit,
                           const engine::Vocabulary& vocabulary, httplib::Response& response);
    static void start_stream(Exchange (*route)(const Call&), const std::shared_ptr<Visit>& visit,
                             const StreamOptions& options, httplib::Response& response);

    const Settings& settings_;
    const Gate& gate_;
    Admission& admission_;
    serving::Catalog& catalog_;
    ResponseStore::Recent recent_responses_{ResponseStore::kBudget};
    Bodiless gets_;
    Bodiless deletes_;
    std::vector<std::pair<std::string, httplib::Server::HandlerWithContentReader>> posts_;
};

}  // namespace reprise::api
