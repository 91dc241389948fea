#include "serving/catalog.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace reprise::serving {
namespace {

constexpr double kLongestWait = 3600;

std::string name_of(const Settings& settings) {
    return settings.aliases.empty() ? settings.model.path.string() : settings.aliases.front();
}

}  // namespace

Catalog::Claim::~Claim() {
    const Lock lock(catalog_.mutex_);
    std::erase_if(catalog_.load_requests_,
                  [this](const LoadRequest& load_request) { return load_request.claim == this; });
    if (model_ != nullptr) --entry_.claims;
    if (model_ != nullptr && is_use_) entry_.since_use = {};
    catalog_.changed_.notify_all();
}

bool Catalog::Claim::wait(std::chrono::milliseconds timeout) const {
    const Lock lock(catalog_.mutex_);
    catalog_.changed_.wait_for(catalog_.mutex_, timeout, [this] { return model_ != nullptr || failure_ != nullptr; });
    if (failure_) std::rethrow_exception(failure_);
    return model_ != nullptr;
}

Catalog::Catalog(const std::vector<Settings>& models, Rules rules, Load load, Portray portray)
    : rules_(rules), load_(std::move(load)), portray_(std::move(portray)) {
    const int at_once = rules.max_loaded > 0 ? std::min(rules.max_loaded, count(models)) : count(models);
    for (const Settings& settings : models) {
        Entry& entry = *entries_.emplace_back(std::make_unique<Entry>());
        entry.settings = settings;
        entry.settings.cache.ram_sharers = at_once;
        if (settings.loads_at_start || !rules.routes) load_requests_.push_back({.entry = &entry, .claim = nullptr});
    }
}

// On HTTP threads

Catalog::Entry* Catalog::named(const std::string& name) const {
    if (!rules_.routes) return entries_.front().get();
    for (const auto& entry : entries_) {
        if (std::ranges::count(entry->settings.aliases, name) > 0) return entry.get();
    }
    return nullptr;
}

Catalog::Entry& Catalog::find(const std::string& name) const {
    if (closed_) throw Unavailable(kShuttingDown);
    Entry* entry = named(name);
    if (entry == nullptr && name.empty()) throw InvalidInput("the request names no 'model': see /v1/models");
    if (entry == nullptr) throw InvalidInput(fmt::format("model '{:.200}' not found: see /v1/models", name));
    if (!rules_.routes && !entry->portrait) throw Unavailable("Loading model");
    return *entry;
}

bool Catalog::has(const std::string& name) const {
    const Lock lock(mutex_);
    return named(name) != nullptr;
}

bool Catalog::is_ready() const {
    const Lock lock(mutex_);
    return rules_.routes || entries_.front()->portrait != nullptr;
}

Catalog::Status Catalog::status_of(const Entry& entry) const {
    if (entry.model) return Status::loaded;
    if (&entry == arriving_ || std::ranges::count(load_requests_, &entry, &LoadRequest::entry) > 0)
        return Status::loading;
    return entry.asleep ? Status::sleeping : Status::unloaded;
}

Catalog::Listing Catalog::listing_of(const Entry& entry) const {
    return {.settings = entry.settings,
            .status = status_of(entry),
            .failed = entry.failure != nullptr,
            .portrait = entry.portrait};
}

std::vector<Catalog::Listing> Catalog::list() const {
    const Lock lock(mutex_);
    std::vector<Listing> all;
    all.reserve(entries_.size());
    for (const auto& entry : entries_) all.push_back(listing_of(*entry));
    return all;
}

Catalog::Listing Catalog::describe(const std::string& name) const {
    const Lock lock(mutex_);
    return listing_of(find(name));
}

bool Catalog::takes_claims(const Entry& entry) const { return entry.model && !entry.dismissed && &entry != victim_; }

void Catalog::grant(Claim& claim) {
    claim.model_ = claim.entry_.model.get();
    ++claim.entry_.claims;
}

std::unique_ptr<Catalog::Claim> Catalog::use(const std::string& name, bool may_load) {
    const Lock lock(mutex_);
    Entry& entry = find(name);
    const bool is_out = status_of(entry) == Status::unloaded || entry.dismissed || &entry == victim_;
    if (is_out && !may_load) {
        throw InvalidInput(fmt::format("model '{}' is not loaded: POST it to /models/load", name_of(entry.settings)));
    }
    auto claim = std::make_unique<Claim>(*this, entry, true);
    if (takes_claims(entry)) {
        grant(*claim);
    } else {
        load_requests_.push_back({.entry = &entry, .claim = claim.get()});
        changed_.notify_all();
    }
    return claim;
}

std::unique_ptr<Catalog::Claim> Catalog::look_at(const std::string& name) {
    const Lock lock(mutex_);
    Entry& entry = find(name);
    if (!entry.model) return nullptr;
    auto claim = std::make_unique<Claim>(*this, entry, false);
    grant(*claim);
    return claim;
}

void Catalog::load(const std::string& name) {
    const Lock lock(mutex_);
    Entry& entry = find(name);
    const Status status = status_of(entry);
    if (std::exchange(entry.dismissed, false) && (entry.model || &entry == arriving_)) {
        changed_.notify_all();
        return;
    }
    if (status == Status::loaded || status == Status::loading) throw InvalidInput("model is already running");
    load_requests_.push_back({.entry = &entry, .claim = nullptr});
    changed_.notify_all();
}

void Catalog::unload(const std::string& name) {
    const Lock lock(mutex_);
    Entry& entry = find(name);
    if (status_of(entry) == Status::unloaded) throw InvalidInput("model is not running");
    std::erase_if(load_requests_, [&](const LoadRequest& load_request) {
        return load_request.entry == &entry && load_request.claim == nullptr;
    });
    entry.asleep = false;
    entry.dismissed = entry.model || &entry == arriving_;
    changed_.notify_all();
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

void Catalog::answer_load_requests(const std::function<bool(const Entry&)>& is_due, const std::exception_ptr& failure) {
    const auto answered = std::erase_if(load_requests_, [&](const LoadRequest& load_request) {
        if (!is_due(*load_request.entry)) return false;
        if (load_request.claim != nullptr) load_request.claim->failure_ = failure;
        if (load_request.claim != nullptr && !failure) grant(*load_request.claim);
        return true;
    });
    if (answered > 0) changed_.notify_all();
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

void Catalog::load_entry(Entry& entry, const std::stop_token& stop) {
    const std::string name = name_of(entry.settings);
    const bool is_start = !rules_.routes && !entry.portrait;
    arriving_ = &entry;
    std::stop_source arrival = arrival_ = std::stop_source();  // NOLINT(misc-const-correctness): as in unload()
    std::unique_ptr<ServedModel> model;
    std::shared_ptr<const Json> portrait;
    std::exception_ptr failure;
    try {
        const Unlock unlock(mutex_);
        if (!is_start) spdlog::info("loading {:?}", name);
        const std::stop_callback on_stop(stop, [&] { arrival.request_stop(); });
        auto loaded = load_(entry.settings, arrival.get_token());
        portrait = std::make_shared<const Json>(portray_(*loaded));
        model = std::move(loaded);
    } catch (const std::exception& error) {
        const std::string message = fmt::format("model '{}' failed to load: {}", name, error.what());
        if (!is_start && !arrival.stop_requested()) spdlog::error("{}", message);
        failure = is_start ? std::current_exception() : std::make_exception_ptr(std::runtime_error(message));
    }
    arriving_ = nullptr;
    entry.model = std::move(model);
    entry.failure = failure;
    entry.since_use = {};
    if (failure) {
        entry.dismissed = false;
    } else {
        entry.portrait = std::move(portrait);
        entry.asleep = false;
    }
    answer_load_requests([&](const Entry& requested) { return &requested == &entry; }, failure);
    changed_.notify_all();
}

void Catalog::unload_entry(Entry& entry) {
    std::unique_ptr<ServedModel> model = std::move(entry.model);
    const bool sleeps = entry.asleep;
    entry.dismissed = false;
    if (victim_ == &entry) victim_ = nullptr;
    ++leaving_;
    {
        const Unlock unlock(mutex_);
        model.reset();
        if (!stop_.stop_requested())
            spdlog::info("unloaded {:?}{}", name_of(entry.settings), sleeps ? ": it was idle" : "");
    }
    --leaving_;
    changed_.notify_all();
}

// Starting and stopping

void Catalog::start() {
    thread_ = std::jthread([this] { keep(stop_.get_token()); });
    if (rules_.routes) return;
    const Lock lock(mutex_);
    const Entry& only = *entries_.front();
    while (!closed_ && !only.portrait && !only.failure) changed_.wait(mutex_);
    if (!closed_ && !only.portrait) std::rethrow_exception(only.failure);
}

void Catalog::close() {
    const Lock lock(mutex_);
    closed_ = true;
    answer_load_requests([](const Entry& /*any*/) { return true; },
                         std::make_exception_ptr(Unavailable(kShuttingDown)));
    changed_.notify_all();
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
