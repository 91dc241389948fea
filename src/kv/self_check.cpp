#include "kv/self_check.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/assertions.h"
#include "engine/runtime.h"

namespace reprise::kv {
namespace {

using Rows = std::vector<std::vector<float>>;

// These calls follow the prefix, and each gives a row of logits. A wrong recurrent state shows most in the first.
constexpr std::array kTailCalls = {1, 1, 4};
constexpr int kTailSize = 6;
constexpr int kKeptDrafts = 2;
constexpr int kRejectedDrafts = 2;

// Rounding makes logits depend on how a prompt is batched, by an amount that differs widely among models and devices.
// So the limit is a multiple of that amount as measured, within these shares of the distance that a wrong prefix makes.
constexpr double kTimesRounding = 4;
constexpr double kLeastShare = 0.02;
constexpr double kGreatestShare = 0.5;

// The largest among the rows. A constant added to a row changes no probability, and does not count.
double distance_between(const Rows& one, const Rows& other) {
    double largest = 0;
    for (std::size_t row = 0; row < one.size(); ++row) {
        double sum = 0;
        double squares = 0;
        double size = 0;
        for (std::size_t token = 0; token < one[row].size(); ++token) {
            if (!std::isfinite(one[row][token])) continue;  // Some models bar tokens this way.
            const double difference = static_cast<double>(one[row][token]) - other[row][token];
            if (!std::isfinite(difference)) return INFINITY;
            sum += difference;
            squares += difference * difference;
            ++size;
        }
        largest = std::max(largest, std::sqrt(std::max(0.0, (squares / size) - (sum * sum / size / size))));
    }
    return largest;
}

// One prompt, with the cold run that its other runs are compared with.
class Trial {
public:
    Trial(engine::Context& context, TokenSpan text, int length, int start) : context_(context) {
        for (int i = 0; i < length + kTailSize; ++i)
            (i < length ? prefix_ : tail_).push_back(text[(start + i) % text.size()]);
        strays_.assign(prefix_.rbegin(), prefix_.rend());

        begin(strays_);
        const Rows wrong = finish(0);
        // Calls of one token and of many take other kernels.
        begin(TokenSpan(prefix_).first(length / 3));
        feed(0, TokenSpan(prefix_).first(length - kKeptDrafts).subspan(length / 3));
        for (int i = length - kKeptDrafts; i < length; ++i) feed(0, TokenSpan(prefix_).subspan(i, 1));
        const Rows rebatched = finish(0);
        begin(prefix_);
        cold_ = finish(0);

        const double far = distance_between(cold_, wrong);
        allowed_ =
            std::clamp(kTimesRounding * distance_between(cold_, rebatched), kLeastShare * far, kGreatestShare * far);
    }

    Comparison compare(Reuse reuse) {
        Comparison result{.reuse = reuse, .allowed = allowed_};
        try {
            for (const Rows& rows : runs_of(reuse))
                result.distance = std::max(result.distance, distance_between(cold_, rows));
        } catch (const std::exception& error) {
            result.error = error.what();
        }
        return result;
    }

private:
    int length() const { return count(prefix_); }

    int last_spare() const { return context_.spares() - 1; }

    void feed(int sequence, TokenSpan tokens) {
        for (int done = 0; done < count(tokens); done += context_.batch_size()) {
            const TokenSpan call = tokens.subspan(done, std::min(context_.batch_size(), count(tokens) - done));
            context_.decode(std::array{engine::Feed{.sequence = sequence, .tokens = call, .wants_logits = true}});
        }
    }

    void begin(TokenSpan tokens) {
        context_.clear_all();
        feed(0, tokens);
    }

    Rows finish(int sequence) {
        Rows rows;
        TokenSpan rest = tail_;
        for (const int size : kTailCalls) {
            feed(sequence, rest.first(size));
            rest = rest.subspan(size);
            rows.emplace_back(context_.logits(0).begin(), context_.logits(0).end());
        }
        return rows;
    }

    std::vector<Rows> runs_of(Reuse reuse) {
        if (reuse == Reuse::saved) return restored_runs();
        if (reuse == Reuse::live) return live_runs();
        std::vector<Rows> runs = {run_with_undone_draft(std::min(kRejectedDrafts, context_.undo(0).free))};
        // A longer draft is undone in another way: from a copy of the state before it.
        const int longer = context_.undo(0).free + 1;
        if (kKeptDrafts + longer <= context_.verify_size()) runs.push_back(run_with_undone_draft(longer));
        return runs;
    }

    // As when serving, the sequence moves on while its checkpoint is held.
    std::vector<std::byte> save_checkpoint(int from) {
        if (!context_.shape().needs_checkpoints()) return {};
        std::vector<std::byte> bytes(context_.room_for_checkpoint(0));
        if (!context_.can_hold_checkpoint(0)) {
            bytes.resize(context_.save_checkpoint(0, from, length(), bytes));
            return bytes;
        }
        context_.hold_checkpoint(last_spare(), 0, from, length());
        feed(0, TokenSpan(strays_).first(1));
        bytes.resize(context_.save_held(last_spare(), from, length(), bytes));
        context_.drop_held(last_spare());
        return bytes;
    }

    // The sequence returns to a checkpoint that has never left the device.
    Rows run_from_spare() {
        begin(prefix_);
        context_.hold_checkpoint(last_spare(), 0, context_.shape().window_start(length()), length());
        feed(0, TokenSpan(strays_).first(kRejectedDrafts));
        context_.begin_restore(0, 0, length(), prefix_);
        context_.finish_restore_from(0, last_spare());
        return finish(0);
    }

    std::vector<Rows> restored_runs() {
        begin(prefix_);
        const int from = context_.shape().window_start(length());
        const std::vector<std::byte> checkpoint = save_checkpoint(from);
        const std::array parts = {engine::Saved{.from = from, .to = length(), .bytes = checkpoint}};
        const std::array bounds = {0, length() / 2, length()};
        std::array<std::vector<std::byte>, 2> blocks;
        for (std::size_t i = 0; i < blocks.size(); ++i) {
            blocks.at(i).resize(context_.shape().block.of(bounds.at(i + 1) - bounds.at(i)));
            blocks.at(i).resize(context_.save_block(0, bounds.at(i), bounds.at(i + 1), blocks.at(i)));
        }

        // The first restore borrows its KV from the live sequence.
        const int last = context_.sequences() - 1;
        context_.begin_restore(last, 0, length(), prefix_);
        context_.finish_restore(last, length(), parts);
        std::vector<Rows> runs = {finish(last)};

        // A load that does nothing must not find the right state still in the cells.
        begin(strays_);
        context_.begin_restore(0, 0, 0, prefix_);
        for (std::size_t i = 0; i < blocks.size(); ++i)
            context_.append_block(0, {.from = bounds.at(i), .to = bounds.at(i + 1), .bytes = blocks.at(i)});
        context_.finish_restore(0, length(), parts);
        runs.push_back(finish(0));
        if (context_.shape().needs_checkpoints() && context_.can_hold_checkpoint(0)) runs.push_back(run_from_spare());
        return runs;
    }

    std::vector<Rows> live_runs() {
        std::vector<Rows> runs;
        begin(prefix_);
        feed(0, TokenSpan(strays_).first(kRejectedDrafts));
        if (!context_.shape().needs_checkpoints() && context_.sequences() > 1) {
            context_.begin_restore(1, 0, length(), prefix_);
            context_.finish_restore(1, length(), {});
            runs.push_back(finish(1));
        }
        if (context_.can_rewind(0, length())) {
            context_.rewind(0, length());
            runs.push_back(finish(0));
        }
        return runs;
    }

    Rows run_with_undone_draft(int rejected) {
        const TokenSpan kept = TokenSpan(prefix_).last(kKeptDrafts);
        begin(TokenSpan(prefix_).first(length() - kKeptDrafts));
        Tokens draft(kept.begin(), kept.end());
        for (int i = 0; i < rejected; ++i) draft.push_back(strays_[i % strays_.size()]);
        context_.verify(std::array{engine::Feed{.tokens = draft}});
        context_.keep(std::array{engine::Feed{.tokens = kept}});
        return finish(0);
    }

    engine::Context& context_;
    Tokens prefix_;
    Tokens tail_;
    Tokens strays_;  // The prefix backwards.
    Rows cold_;
    double allowed_ = 0;
};

// Rounding can send a token to another expert, and so exceed the limit by chance. So a failure is withdrawn if two more
// prompts both pass.
void try_again(engine::Context& context, TokenSpan text, int length, std::vector<Comparison>& results) {
    try {
        Trial second(context, text, length, count(text) / 3);
        Trial third(context, text, length, count(text) * 2 / 3);
        for (Comparison& result : results) {
            if (result.passed() || !second.compare(result.reuse).passed()) continue;
            if (Comparison last = third.compare(result.reuse); last.passed()) result = std::move(last);
        }
    } catch (const std::exception& error) {
        spdlog::debug("the self-check's failures stand, since no other prompt can be computed: {}", error.what());
    }
}

std::vector<Comparison> compare_all(engine::Context& context, TokenSpan text, int length) {
    std::vector<Reuse> uses = {Reuse::saved};
    if (!context.shape().recurrent) uses.push_back(Reuse::live);
    if (context.verify_size() >= kKeptDrafts + kRejectedDrafts) uses.push_back(Reuse::drafts);

    std::vector<Comparison> results;
    Trial first(context, text, length, 0);
    std::ranges::transform(uses, std::back_inserter(results), [&](Reuse reuse) { return first.compare(reuse); });
    if (!std::ranges::all_of(results, &Comparison::passed)) try_again(context, text, length, results);
    return results;
}

}  // namespace

std::vector<Comparison> compare_with_cold_runs(engine::Context& context, TokenSpan text, int length) {
    // There must be room for a fork that shares no cells, and for a draft.
    length = std::min(length, ((context.usable_cells() - context.verify_size()) / 2) - (2 * kTailSize));
    return engine::on_passing_thread([&] {
        const engine::ThrowingAssertions guard;
        try {
            const std::vector<Comparison> results = compare_all(context, text, length);
            context.clear_all();
            return results;
        } catch (const std::exception&) {
            context.clear_all();
            throw;
        }
    });
}

}  // namespace reprise::kv
