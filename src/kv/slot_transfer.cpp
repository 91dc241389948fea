#include "kv/slot_transfer.h"

#include <cmath>
#include <cstring>
#include <deque>

#include "base/errors.h"
#include "base/stopwatch.h"
#include "base/task_queue.h"
#include "store/slot_file.h"

namespace reprise::kv {
namespace {

// This is a part of the file format.
constexpr int kBlockTokens = 1024;
// An export keeps at most this many records in memory.
constexpr std::size_t kMaxQueuedRecords = 4;
// An export whose file takes no record for this long gives its sequence back, and starts again with twice the time.
constexpr double kFirstStallSeconds = 2;

int block_end(TokenSpan tokens, int from) { return whole_above(tokens, std::min(count(tokens), from + kBlockTokens)); }

Digest owner_of(const SlotFile& slot) { return digest_of({slot.identity, slot.scope}); }

// Returns null while there is no room.
Lease lease_for(const EngineAccess& access, const Path& path, const CacheLookup& lookup) {
    if (count(path.tokens) >= access.limit) throw std::runtime_error("the context cannot grow to the slot's length");
    access.wanted_cells = std::max(access.wanted_cells, count(path.tokens));
    const LeaseRequest wanted{
        .prompt = path, .lookup = lookup, .in_conversation = true, .reserved_cells = access.reserved_cells};
    return access.kv.awaits_disk(wanted) ? nullptr : access.kv.acquire(wanted);
}

// One attempt at an export. The engine thread calls step(), and owns the lease.
class Export {
public:
    Export(const SlotFile& slot, double stall_seconds) : slot_(slot), stall_seconds_(stall_seconds), file_(slot.path) {}

    // Returns whether the attempt has ended.
    bool step(const EngineAccess& access, const Path& path, Lease& lease) {
        if (!lease) lease = lease_for(access, path, access.kv.look_up(path));
        if (lease && lease->is_restoring() && lease->continue_restore(access.timeout) == RestoreStatus::failed)
            lease.reset();
        if (!lease || lease->is_restoring()) return false;
        if (!tokens_) begin(path.tokens.first(lease->length()));

        while (!queued_.empty() && queued_.front().wait_for(access.timeout) == std::future_status::ready) {
            queued_.pop_front();
            since_progress_ = {};
        }
        if (queued_.size() >= kMaxQueuedRecords) return since_progress_.seconds() > stall_seconds_;
        if (copied_ < lease->length()) {
            const int from = std::exchange(copied_, block_end(path.tokens.first(lease->length()), copied_));
            add(lease->copy_block(from, copied_));
            return false;
        }
        if (slot_.shape.needs_checkpoints() && copied_ > 0) add(lease->copy_checkpoint());
        is_complete_ = true;
        return true;
    }

    // Waits for the file. Returns nothing if the attempt was given up.
    std::optional<SlotContents> finish() {
        writer_.reset();
        if (!is_complete_) return std::nullopt;
        return SlotContents{.tokens = tokens_.value_or(Tokens()), .bytes = file_.finish()};
    }

private:
    void begin(TokenSpan tokens) {
        tokens_.emplace(tokens.begin(), tokens.end());
        since_progress_ = {};
        const Digest owner = owner_of(slot_);
        for (const auto record : {std::as_bytes(std::span(owner)), std::as_bytes(tokens)})
            add({record.begin(), record.end()});
    }

    void add(std::vector<std::byte> record) {
        const auto written = std::make_shared<std::promise<void>>();
        queued_.push_back(written->get_future());
        writer_->add([this, written, record = std::move(record)] {
            file_.add(record);
            written->set_value();
        });
    }

    const SlotFile& slot_;
    double stall_seconds_;
    store::SlotFileWriter file_;
    std::optional<Tokens> tokens_;
    int copied_ = 0;
    bool is_complete_ = false;
    std::deque<std::future<void>> queued_;
    Stopwatch since_progress_;
    std::unique_ptr<TaskQueue> writer_ = std::make_unique<TaskQueue>();
};

// The records of a slot file are restored like the blocks and the checkpoint of any plan.
cache::RestorePlan plan_of(const SlotFile& slot, TokenSpan tokens) {
    const auto record = [&](int from, int to) {
        return std::make_shared<cache::Blob>(cache::Blob{.from = from, .to = to, .file = slot.path.string()});
    };
    cache::RestorePlan plan{.length = count(tokens)};
    for (int from = 0; from < plan.length; from = plan.blocks.back().to)
        plan.blocks.push_back({.block = record(from, block_end(tokens, from)), .to = block_end(tokens, from)});
    if (slot.shape.needs_checkpoints()) plan.checkpoint = {record(slot.shape.window_start(plan.length), plan.length)};
    return plan;
}

Tokens read_tokens(const SlotFile& slot, store::SlotFileReader& file) {
    if (const Digest owner = owner_of(slot); !std::ranges::equal(file.next()->bytes(), std::as_bytes(std::span(owner))))
        throw InvalidInput("names a file that was saved with another model, engine, cache type, key or salt");
    const std::shared_ptr<store::Buffer> record = file.next();
    Tokens tokens(record->bytes().size() / sizeof(Token));
    if (count(tokens) > slot.usable_cells)
        throw InvalidInput("names a file with more tokens than the context has; raise -c");
    if (!tokens.empty()) std::memcpy(tokens.data(), record->bytes().data(), tokens.size() * sizeof(Token));
    return tokens;
}

// Returns false if the attempt was dropped.
bool import_state(const SubmitTask& submit, const SlotFile& slot, const Path& path, store::SlotFileReader& file) {
    std::exception_ptr damage;
    RestoreStatus status = RestoreStatus::waiting;
    {
        TaskQueue reader;
        const auto read = [&](const cache::Blob& /*record*/) {
            const auto result = std::make_shared<std::promise<store::Loaded>>();
            reader.add([&, result] {
                store::Loaded loaded;
                try {
                    if (!damage) loaded.state = file.next();
                } catch (...) {
                    damage = std::current_exception();
                }
                result->set_value(loaded);
            });
            return result->get_future();
        };
        run_to_end(submit, [&, lease = std::make_shared<Lease>()](const EngineAccess& access) {
            if (!*lease) {
                *lease = lease_for(access, path, {});
                if (!*lease) return false;
                (*lease)->begin_import(path.tokens, std::make_unique<Restore>(plan_of(slot, path.tokens), read));
            }
            status = (*lease)->continue_restore(access.timeout);
            return status != RestoreStatus::waiting;
        });
    }
    if (damage) std::rethrow_exception(damage);
    if (status == RestoreStatus::failed) throw std::runtime_error("the engine has refused the slot's state");
    return status == RestoreStatus::done;
}

}  // namespace

SlotContents export_slot(const SubmitTask& submit, const SlotFile& slot, Tokens tokens) {
    tokens.resize(whole_below(tokens, std::min(count(tokens), slot.usable_cells - 1)));
    tokens.push_back(0);  // A prompt's last token is never reused.
    const Path path{slot.scope, tokens};
    for (int attempt = 0;; ++attempt) {
        Export work(slot, std::ldexp(kFirstStallSeconds, attempt));
        run_to_end(submit, [&, lease = std::make_shared<Lease>()](const EngineAccess& access) {
            return work.step(access, path, *lease);
        });
        if (std::optional<SlotContents> contents = work.finish()) return std::move(*contents);
    }
}

SlotContents import_slot(const SubmitTask& submit, const SlotFile& slot) {
    for (;;) {
        store::SlotFileReader file(slot.path);
        SlotContents contents{.tokens = read_tokens(slot, file), .bytes = file.size()};
        if (contents.tokens.empty() || import_state(submit, slot, {slot.scope, contents.tokens}, file)) return contents;
    }
}

}  // namespace reprise::kv
