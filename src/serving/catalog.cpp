#include "serving/catalog.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "serving/shared_settings.h"

namespace reprise::serving {
namespace {

constexpr double kLongestWait = 3600;
constexpr std::size_t kRememberedChanges = 1024;

std::string name_of(const Settings& settings) {
    return settings.aliases.empty() ? settings.model.path.string() : settings.aliases.front();
}

// Call it while an exception is being handled. The only model's first failure ends the process, and keeps its words.
std::exception_ptr failure_of_load(const Settings& settings, const std::exception& error, bool is_start,
                                   const std::stop_token& stop) {
    if (is_start) return std::current_exception();
    const std::string message = fmt::format("model '{}' failed to load: {}", name_of(settings), error.what());
    if (!stop.stop_requested()) spdlog::error("{}", message);
    return std::make_exception_ptr(std::runtime_error(message));
}

}  // namespace

std::string Catalog::Entry::names() const {
    std::vector<std::string> all;
    all.reserve(offers.size());
    for (const Offer* offer : offers) all.push_back(name_of(offer->settings));
    return fmt::format("{:?}", fmt::join(all, ", "));
}

Catalog::Claim::~Claim() {
    const Lock lock(catalog_.mutex_);
    std::erase_if(catalog_.load_requests_,
                  [this](const LoadRequest& load_request) { return load_request.claim == this; });
    if (model_ != nullptr) --offer_.entry->claims;
    if (model_ != nullptr && is_use_) offer_.entry->since_use = {};
    catalog_.announce();
}

bool Catalog::Claim::wait(std::chrono::milliseconds timeout) const {
    const Lock lock(catalog_.mutex_);
    catalog_.changed_.wait_for(catalog_.mutex_, timeout, [this] { return model_ != nullptr || failure_ != nullptr; });
    if (failure_) std::rethrow_exception(failure_);
    return model_ != nullptr;
}

Catalog::Catalog(const std::vector<Settings>& models, Rules rules, Load load, Portray portray)
    : rules_(rules), load_(std::move(load)), portray_(std::move(portray)) {
    const Lock lock(mutex_);
    for (const Settings& settings : models) {
        Entry& entry = entry_for(settings);
        Offer& offer = *offers_.emplace_back(std::make_unique<Offer>());
        offer.settings = settings;
        offer.entry = &entry;
        entry.offers.push_back(&offer);
        if (const std::string& fault = settings.catalog.fault; !fault.empty()) {
            offer.failure = std::make_exception_ptr(
                std::runtime_error(fmt::format("model '{}' cannot be loaded: {}", name_of(settings), fault)));
        } else if (settings.loads_at_start || !rules.routes) {
            load_requests_.push_back({.entry = &entry, .claim = nullptr});
        }
    }
    const auto loadable = static_cast<int>(
        std::ranges::count_if(entries_, [](const auto& entry) { return !entry->offers.front()->failure; }));
    for (const auto& entry : entries_) {
        std::vector<const Settings*> group;
        group.reserve(entry->offers.size());
        for (const Offer* offer : entry->offers) group.push_back(&offer->settings);
        entry->settings = shared_settings(group);
        entry->settings.cache.ram_sharers = rules.max_loaded > 0 ? std::min(rules.max_loaded, loadable) : loadable;
    }
    announce();
}

Catalog::Entry& Catalog::entry_for(const Settings& settings) {
    const std::optional<int> group = settings.catalog.load_group;
    for (const auto& offer : offers_) {
        if (group && offer->settings.catalog.load_group == group) return *offer->entry;
    }
    return *entries_.emplace_back(std::make_unique<Entry>());
}

// On HTTP threads

Catalog::Offer* Catalog::named(const std::string& name) const {
    if (!rules_.routes) return offers_.front().get();
    for (const auto& offer : offers_) {
        if (std::ranges::count(offer->settings.aliases, name) > 0) return offer.get();
    }
    return nullptr;
}

Catalog::Offer& Catalog::find(const std::string& name) const {
    if (closed_) throw Unavailable(kShuttingDown);
    Offer* offer = named(name);
    if (offer == nullptr && name.empty()) throw InvalidInput("the request names no 'model': see /v1/models");
    if (offer == nullptr) throw InvalidInput(fmt::format("model '{:.200}' not found: see /v1/models", name));
    if (!rules_.routes && !offer->portrait) throw Unavailable("Loading model");
    return *offer;
}

// No other model has to make room for one that is known to fail.
Catalog::Offer& Catalog::find_loadable(const std::string& name) const {
    Offer& offer = find(name);
    if (!offer.settings.catalog.fault.empty() || (offer.entry->model && !offer.model))
        std::rethrow_exception(offer.failure);
    return offer;
}

bool Catalog::has(const std::string& name) const {
    const Lock lock(mutex_);
    return named(name) != nullptr;
}

bool Catalog::is_ready() const {
    const Lock lock(mutex_);
    return rules_.routes || offers_.front()->portrait != nullptr;
}

Catalog::Status Catalog::status_of(const Entry& entry) const {
    if (entry.model) return Status::loaded;
    if (&entry == arriving_ || std::ranges::count(load_requests_, &entry, &LoadRequest::entry) > 0)
        return Status::loading;
    return entry.asleep ? Status::sleeping : Status::unloaded;
}

Catalog::Listing Catalog::listing_of(const Offer& offer) const {
    const Status status = status_of(*offer.entry);
    return {.settings = offer.settings,
            .status = offer.failure && status == Status::loaded ? Status::unloaded : status,
            .failed = offer.failure != nullptr,
            .portrait = offer.portrait,
            .cache = offer.entry->cache};
}

void Catalog::announce() {
    for (const auto& offer : offers_) {
        const Listing now = listing_of(*offer);
        if (std::exchange(offer->announced, now.status) == now.status) continue;
        recent_changes_.push_back({.name = name_of(now.settings), .status = now.status, .failed = now.failed});
        if (recent_changes_.size() > kRememberedChanges) recent_changes_.pop_front();
        ++changes_;
    }
    changed_.notify_all();
}

std::uint64_t Catalog::count_changes() const {
    const Lock lock(mutex_);
    return changes_;
}

std::vector<Catalog::Change> Catalog::changes_after(std::uint64_t& seen, std::chrono::milliseconds timeout) const {
    const Lock lock(mutex_);
    changed_.wait_for(mutex_, timeout, [&]() REQUIRES(mutex_) { return changes_ > seen; });
    const auto fresh = std::min<std::uint64_t>(changes_ - seen, recent_changes_.size());
    seen = changes_;
    return {recent_changes_.end() - static_cast<std::ptrdiff_t>(fresh), recent_changes_.end()};
}

std::vector<Catalog::Listing> Catalog::list() const {
    const Lock lock(mutex_);
    std::vector<Listing> all;
    all.reserve(offers_.size());
    for (const auto& offer : offers_) all.push_back(listing_of(*offer));
    return all;
}

Catalog::Listing Catalog::describe(const std::string& name) const {
    const Lock lock(mutex_);
    return listing_of(find(name));
}

bool Catalog::takes_claims(const Entry& entry) const { return entry.model && !entry.dismissed && &entry != victim_; }

// Grants the claim, or gives it the failure of its model's load.
void Catalog::answer(Claim& claim) {
    claim.model_ = claim.offer_.model.get();
    claim.failure_ = claim.offer_.failure;
    if (claim.model_ != nullptr) ++claim.offer_.entry->claims;
}

std::unique_ptr<Catalog::Claim> Catalog::use(const std::string& name, bool may_load) {
    const Lock lock(mutex_);
    Offer& offer = find_loadable(name);
    Entry& entry = *offer.entry;
    const bool is_out = status_of(entry) == Status::unloaded || entry.dismissed || &entry == victim_;
    if (is_out && !may_load) {
        throw InvalidInput(fmt::format("model '{}' is not loaded: POST it to /models/load", name_of(offer.settings)));
    }
    auto claim = std::make_unique<Claim>(*this, offer, true);
    if (takes_claims(entry)) {
        answer(*claim);
    } else {
        load_requests_.push_back({.entry = &entry, .claim = claim.get()});
        announce();
    }
    return claim;
}

std::unique_ptr<Catalog::Claim> Catalog::look_at(const std::string& name) {
    const Lock lock(mutex_);
    Offer& offer = find(name);
    if (!offer.model) return nullptr;
    auto claim = std::make_unique<Claim>(*this, offer, false);
    answer(*claim);
    return claim;
}

void Catalog::load(const std::string& name) {
    const Lock lock(mutex_);
    Entry& entry = *find_loadable(name).entry;
    const Status status = status_of(entry);
    if (std::exchange(entry.dismissed, false) && (entry.model || &entry == arriving_)) {
        announce();
        return;
    }
    if (status == Status::loaded || status == Status::loading) {
        if (entry.offers.size() > 1) return;  // The client may have loaded it under another name without knowing.
        throw InvalidInput("model is already running");
    }
    load_requests_.push_back({.entry = &entry, .claim = nullptr});
    announce();
}

void Catalog::unload(const std::string& name) {
    const Lock lock(mutex_);
    Entry& entry = *find(name).entry;
    if (status_of(entry) == Status::unloaded) throw InvalidInput("model is not running");
    std::erase_if(load_requests_, [&](const LoadRequest& load_request) {
        return load_request.entry == &entry && load_request.claim == nullptr;
    });
    entry.asleep = false;
    entry.dismissed = entry.model || &entry == arriving_;
    announce();
    if (&entry != arriving_) return;
    std::stop_source arrival = arrival_;  // NOLINT(misc-const-correctness): only libstdc++ stops through a const one
    const Unlock unlock(mutex_);
    arrival.request_stop();
}

// On the catalog thread

void Catalog::keep(const std::stop_token& stop) {
    const Lock lock(mutex_);
    while (!closed_) {
        const auto first = std::ranges::find_if(
            load_requests_, [](const LoadRequest& load_request) { return !load_request.entry->model; });
        Entry* wanted = first == load_requests_.end() ? nullptr : first->entry;
        victim_ = wanted == nullptr || has_room() ? nullptr : choose_victim();
        answer_load_requests([this](const Entry& entry) REQUIRES(mutex_) { return takes_claims(entry); });
        if (Entry* leaving = next_to_leave()) {
            unload_entry(*leaving);
        } else if (wanted != nullptr && has_room()) {
            load_entry(*wanted, stop);
        } else {
            changed_.wait_for(mutex_, std::chrono::duration<double>(seconds_to_next_sleep()));
        }
    }
}

void Catalog::answer_load_requests(const std::function<bool(const Entry&)>& is_due) {
    const auto answered = std::erase_if(load_requests_, [&](const LoadRequest& load_request) {
        if (!is_due(*load_request.entry)) return false;
        if (load_request.claim != nullptr) answer(*load_request.claim);
        return true;
    });
    if (answered > 0) announce();
}

bool Catalog::has_room() const {
    const auto loaded = std::ranges::count_if(entries_, [](const auto& entry) { return entry->model != nullptr; });
    return rules_.max_loaded == 0 || loaded < rules_.max_loaded;
}

// A busy victim stays the victim. Otherwise the models would take new requests in turns, and none would ever drain.
Catalog::Entry* Catalog::choose_victim() const {
    const auto rank = [this](const auto& entry) REQUIRES(mutex_) {
        const bool is_idle = entry->claims == 0;
        return std::tuple(entry->model != nullptr, is_idle, entry->dismissed, !is_idle && entry.get() == victim_,
                          entry->since_use.seconds());
    };
    return std::ranges::max_element(entries_, {}, rank)->get();
}

double Catalog::seconds_to_sleep(const Entry& entry) {
    const double limit = entry.settings.sleeps_after_seconds;
    return entry.model && entry.claims == 0 && limit > 0 ? limit - entry.since_use.seconds() : kLongestWait;
}

double Catalog::seconds_to_next_sleep() const {
    double seconds = kLongestWait;
    for (const auto& entry : entries_) seconds = std::min(seconds, seconds_to_sleep(*entry));
    return seconds;
}

Catalog::Entry* Catalog::next_to_leave() {
    for (const auto& entry : entries_) {
        if (!entry->model || entry->claims > 0) continue;
        const bool must_go = entry->dismissed || entry.get() == victim_;
        entry->asleep = !must_go && seconds_to_sleep(*entry) <= 0;
        if (must_go || entry->asleep) return entry.get();
    }
    return nullptr;
}

Catalog::Arrival Catalog::bring(Entry& entry, bool is_start, const std::stop_token& stop) const {
    Arrival arrival;
    std::exception_ptr failure;
    try {
        arrival.model = load_(entry.settings, entry.cache.records(), stop);
        entry.cache.files().note_load(*arrival.model);
    } catch (const std::exception&) {
        failure = std::current_exception();
    }
    for (const Offer* offer : entry.offers) {
        try {
            if (failure) std::rethrow_exception(failure);
            auto model = std::make_unique<ServedModel>(*arrival.model, offer->settings);
            auto portrait = std::make_shared<const Json>(portray_(*model));
            arrival.outcomes.push_back({.model = std::move(model), .portrait = std::move(portrait)});
        } catch (const std::exception& error) {
            arrival.outcomes.push_back({.failure = failure_of_load(offer->settings, error, is_start, stop)});
        }
    }
    if (std::ranges::all_of(arrival.outcomes, [](const auto& outcome) { return !outcome.model; }))
        arrival.model.reset();
    return arrival;
}

void Catalog::load_entry(Entry& entry, const std::stop_token& stop) {
    const bool is_start = !rules_.routes && !entry.offers.front()->portrait;
    arriving_ = &entry;
    std::stop_source source = arrival_ = std::stop_source();  // NOLINT(misc-const-correctness): as in unload()
    Arrival arrival;
    {
        const Unlock unlock(mutex_);
        if (!is_start) spdlog::info("loading {}", entry.names());
        const std::stop_callback on_stop(stop, [&] { source.request_stop(); });
        arrival = bring(entry, is_start, source.get_token());
    }
    arriving_ = nullptr;
    entry.model = std::move(arrival.model);
    entry.since_use = {};
    if (entry.model) {
        entry.asleep = false;
    } else {
        entry.dismissed = false;
    }
    for (std::size_t i = 0; i < entry.offers.size(); ++i) {
        Offer& offer = *entry.offers[i];
        Arrival::Outcome& outcome = arrival.outcomes[i];
        offer.model = std::move(outcome.model);
        offer.failure = outcome.failure;
        if (offer.model) offer.portrait = std::move(outcome.portrait);
    }
    answer_load_requests([&](const Entry& requested) { return &requested == &entry; });
    announce();
}

void Catalog::unload_entry(Entry& entry) {
    for (Offer* offer : entry.offers) offer->model.reset();
    std::unique_ptr<LoadedModel> model = std::move(entry.model);
    const bool sleeps = entry.asleep;
    entry.dismissed = false;
    if (victim_ == &entry) victim_ = nullptr;
    ++leaving_;
    {
        const Unlock unlock(mutex_);
        model.reset();
        if (!stop_.stop_requested()) spdlog::info("unloaded {}{}", entry.names(), sleeps ? ": it was idle" : "");
    }
    --leaving_;
    announce();
}

// Starting and stopping

void Catalog::start() {
    thread_ = std::jthread([this] { keep(stop_.get_token()); });
    if (rules_.routes) return;
    const Lock lock(mutex_);
    const Offer& only = *offers_.front();
    while (!closed_ && !only.portrait && !only.failure) changed_.wait(mutex_);
    if (!closed_ && !only.portrait) std::rethrow_exception(only.failure);
}

void Catalog::close() {
    const Lock lock(mutex_);
    closed_ = true;
    for (const LoadRequest& load_request : std::exchange(load_requests_, {})) {
        if (load_request.claim != nullptr)
            load_request.claim->failure_ = std::make_exception_ptr(Unavailable(kShuttingDown));
    }
    announce();
    const Unlock unlock(mutex_);
    stop_.request_stop();
}

void Catalog::wait_until_closed() const {
    const Lock lock(mutex_);
    while (!closed_) changed_.wait(mutex_);
}

void Catalog::stop_models() {
    const Lock lock(mutex_);
    for (const auto& entry : entries_) {
        if (entry->model) entry->model->stop();
    }
}

bool Catalog::finish() {
    const Lock lock(mutex_);
    for (const auto& entry : entries_) {
        if (entry->model) unload_entry(*entry);
    }
    while (leaving_ > 0) changed_.wait(mutex_);
    return arriving_ == nullptr;
}

}  // namespace reprise::serving
