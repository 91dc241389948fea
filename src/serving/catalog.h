// The models that a server offers, and which of them are loaded.
//
// The catalog thread loads and unloads them one at a time, in the order requested. A claimed model is never unloaded.
// If room is needed and all are busy, one is chosen as the victim, and takes no new claims until it has been unloaded.
//
// Each model that clients see is an *offer*. The offers of one load group share an *entry*, which is what is loaded,
// claimed and counted against the limit.
#pragma once

#include <chrono>
#include <deque>
#include <list>
#include <memory>
#include <stdexcept>
#include <thread>

#include "base/mutex.h"
#include "base/stopwatch.h"
#include "serving/cache_viewer.h"
#include "serving/served_model.h"

namespace reprise::serving {

// A temporary failure (HTTP 503): the client may retry.
class Unavailable : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

inline constexpr const char* kShuttingDown = "the server is shutting down";

// Thread-safe.
class Catalog {
    struct Entry;
    struct Offer;

public:
    struct Rules {
        bool routes = false;  // Otherwise there is one model, which answers to every name.
        int max_loaded = 0;   // Zero: no limit.
        bool loads_on_demand = true;
    };

    enum class Status : std::uint8_t { unloaded, loading, loaded, sleeping };

    struct Listing {
        const Settings& settings;
        Status status;
        bool failed;                           // Whether its last load failed.
        std::shared_ptr<const Json> portrait;  // Null until it has been loaded once.
        CacheViewer& cache;
    };

    // A model has got a new status.
    struct Change {
        std::string name;
        Status status;
        bool failed;
    };

    // Keeps a model loaded for a request, or queues the request until it is. It must not outlive the catalog.
    class Claim {
    public:
        Claim(Catalog& catalog, Offer& offer, bool is_use) : catalog_(catalog), offer_(offer), is_use_(is_use) {}
        Claim(const Claim&) = delete;
        Claim& operator=(const Claim&) = delete;
        ~Claim();

        // Returns whether the model is loaded. Throws if its load failed or the catalog has closed.
        bool wait(std::chrono::milliseconds timeout) const;
        // Valid once the claim is granted.
        ServedModel& model() const { return *model_; }

    private:
        friend Catalog;

        Catalog& catalog_;
        Offer& offer_;
        bool is_use_;  // False for a status query, which does not reset the idle timer.
        ServedModel* model_ = nullptr;
        std::exception_ptr failure_;
    };

    using Load =
        std::function<std::unique_ptr<LoadedModel>(const Settings&, explain::RecordStore&, const std::stop_token&)>;
    // Captures the metadata that is served while a model is unloaded.
    using Portray = std::function<Json(const ServedModel&)>;

    Catalog(const std::vector<Settings>& models, Rules rules, Load load, Portray portray);
    ~Catalog() { close(); }

    const Rules& rules() const { return rules_; }
    // Whether requests can be taken. The only model of a server must have been loaded once.
    bool is_ready() const;
    std::vector<Listing> list() const;
    bool has(const std::string& name) const;
    std::uint64_t count_changes() const;
    // Returns the changes after the first `seen`, and advances that count. It waits up to `timeout` for one. A caller
    // that falls far behind loses the oldest.
    std::vector<Change> changes_after(std::uint64_t& seen, std::chrono::milliseconds timeout) const;

    // These throw InvalidInput for an unknown name, and Unavailable before the start or after the end. use() and
    // load() also throw the fault of a model whose options are wrong.
    Listing describe(const std::string& name) const;
    std::unique_ptr<Claim> use(const std::string& name, bool may_load);
    // Null unless the model is loaded.
    std::unique_ptr<Claim> look_at(const std::string& name);
    // These do not block. Requests in progress finish before their model is unloaded.
    void load(const std::string& name);
    void unload(const std::string& name);

    // Returns once it is ready or closed. Throws if the only model cannot be loaded.
    void start();
    // Refuses all claims that have not been granted, and any later ones.
    void close();
    void wait_until_closed() const;
    // Ends every reply with an error, and starts flushing the caches to disk.
    void stop_models();
    // Call once no claim is left. Waits for the flushes. False if a load, which cannot be interrupted, is running.
    bool finish();

private:
    // The mutex also covers offers, entries and claims, but for settings. Clang cannot check that from an inner class.
    struct Offer {
        Settings settings;
        Entry* entry = nullptr;
        std::unique_ptr<ServedModel> model;  // Null while its entry is unloaded, or if it has a failure.
        std::shared_ptr<const Json> portrait;
        std::exception_ptr failure;
        Status announced = Status::unloaded;
    };

    struct Entry {
        Settings settings;
        std::vector<Offer*> offers;
        CacheViewer cache{settings};  // It has locks of its own, and the model refers to it.
        std::unique_ptr<LoadedModel> model;
        int claims = 0;  // Granted ones.
        Stopwatch since_use;
        bool dismissed = false;
        bool asleep = false;

        // Those of its offers, quoted for the log.
        std::string names() const;
    };

    struct LoadRequest {
        Entry* entry;
        Claim* claim;  // Null if nobody waits.
    };

    // What a load has made. There is an outcome for each of the entry's offers, and no model if all have failed.
    struct Arrival {
        struct Outcome {
            std::unique_ptr<ServedModel> model;
            std::shared_ptr<const Json> portrait;
            std::exception_ptr failure;
        };

        std::unique_ptr<LoadedModel> model;
        std::vector<Outcome> outcomes;
    };

    Entry& entry_for(const Settings& settings) REQUIRES(mutex_);
    void keep(const std::stop_token& stop);
    Offer* named(const std::string& name) const REQUIRES(mutex_);
    Offer& find(const std::string& name) const REQUIRES(mutex_);
    Offer& find_loadable(const std::string& name) const REQUIRES(mutex_);
    Status status_of(const Entry& entry) const REQUIRES(mutex_);
    Listing listing_of(const Offer& offer) const REQUIRES(mutex_);
    // Records the changes of status, and wakes all who wait. Call it after any change of state.
    void announce() REQUIRES(mutex_);
    bool takes_claims(const Entry& entry) const REQUIRES(mutex_);
    void answer_load_requests(const std::function<bool(const Entry&)>& is_due) REQUIRES(mutex_);
    bool has_room() const REQUIRES(mutex_);
    Entry* choose_victim() const REQUIRES(mutex_);
    Entry* next_to_leave() REQUIRES(mutex_);
    double seconds_to_next_sleep() const REQUIRES(mutex_);
    static void answer(Claim& claim);
    static double seconds_to_sleep(const Entry& entry);
    Arrival bring(Entry& entry, bool is_start, const std::stop_token& stop) const;
    // These release the mutex while the model loads or unloads.
    void load_entry(Entry& entry, const std::stop_token& stop) REQUIRES(mutex_);
    void unload_entry(Entry& entry) REQUIRES(mutex_);

    Rules rules_;
    Load load_;
    Portray portray_;

    mutable Mutex mutex_;
    mutable Condition changed_;
    std::vector<std::unique_ptr<Entry>> entries_ GUARDED_BY(mutex_);
    std::vector<std::unique_ptr<Offer>> offers_ GUARDED_BY(mutex_);  // Their models refer to those of the entries.
    std::deque<Change> recent_changes_ GUARDED_BY(mutex_);
    std::uint64_t changes_ GUARDED_BY(mutex_) = 0;
    std::list<LoadRequest> load_requests_ GUARDED_BY(mutex_);
    Entry* victim_ GUARDED_BY(mutex_) = nullptr;  // To be unloaded, to make room for the first load request.
    Entry* arriving_ GUARDED_BY(mutex_) = nullptr;
    std::stop_source arrival_ GUARDED_BY(mutex_);  // Cancels the download of the model that is being loaded.
    int leaving_ GUARDED_BY(mutex_) = 0;
    bool closed_ GUARDED_BY(mutex_) = false;
    std::stop_source stop_;
    std::jthread thread_;
};

}  // namespace reprise::serving
