#include "scheduler/snapshots.h"

#include <array>
#include <cstring>

#include "base/errors.h"
#include "store/snapshot_file.h"

namespace reprise::scheduler {
namespace {

// A part of the format.
constexpr int kSpanTokens = 1024;

int span_end(TokenSpan tokens, int from) { return whole_above(tokens, std::min(count(tokens), from + kSpanTokens)); }

Digest owner_of(const SnapshotPlace& place) { return digest_of({place.identity, place.scope}); }

// Runs `work` on a sequence that is busy meanwhile.
template <class Work>
std::optional<Snapshot> with_sequence(const Workshop& workshop, const Path& path, const Outlook& outlook,
                                      const Work& work) {
    Sequences& sequences = workshop.sequences;
    const cache::Marks marks;
    if (sequences.all_busy()) return std::nullopt;
    const std::optional<int> sequence = sequences.open({.prompt = path,
                                                        .outlook = outlook,
                                                        .marks = &marks,
                                                        .in_conversation = true,
                                                        .reserved_cells = workshop.reserved_cells});
    if (!sequence) return std::nullopt;
    while (sequences.is_loading(*sequence)) {
        if (sequences.load(*sequence, kIdlePatience) == Loading::failed) return std::nullopt;
    }
    sequences.copy_held();
    try {
        Snapshot snapshot = work(*sequence);
        sequences.close(*sequence);
        return snapshot;
    } catch (...) {
        sequences.close(*sequence);
        throw;
    }
}

void write_state(engine::Context& context, int sequence, TokenSpan tokens, store::SnapshotWriter& file) {
    const StateShape& shape = context.shape();
    std::vector<std::byte> buffer;
    for (int from = 0; from < count(tokens); from = span_end(tokens, from)) {
        buffer.resize(shape.span.of(span_end(tokens, from) - from));
        file.add(std::span(buffer).first(context.save_span(sequence, from, span_end(tokens, from), buffer)));
    }
    if (!shape.needs_checkpoints() || tokens.empty()) return;
    const int from = shape.window_start(count(tokens));
    buffer.resize(context.measure_checkpoint(sequence).value_or(shape.checkpoint.of(count(tokens) - from)));
    context.hold_checkpoint(sequence, from, count(tokens));
    file.add(std::span(buffer).first(context.save_held(buffer)));
}

void read_state(engine::Context& context, int sequence, TokenSpan tokens, store::SnapshotReader& file) {
    context.begin_restore(sequence, sequence, 0, tokens);
    for (int from = 0; from < count(tokens); from = span_end(tokens, from))
        context.append_rows(sequence, {.from = from, .to = span_end(tokens, from), .bytes = file.next()});
    const auto checkpoint = context.shape().needs_checkpoints() ? file.next() : std::vector<std::byte>();
    context.finish_restore(
        sequence, count(tokens),
        std::array{engine::Saved{
            .from = context.shape().window_start(count(tokens)), .to = count(tokens), .bytes = checkpoint}});
}

}  // namespace

std::optional<Snapshot> save_snapshot(const Workshop& workshop, const SnapshotPlace& place, Tokens tokens) {
    tokens.resize(whole_below(tokens, std::min(count(tokens), workshop.context.usable_cells() - 1)));
    tokens.push_back(0);  // A prompt's last token is never reused.
    const Path path{place.scope, tokens};
    return with_sequence(workshop, path, workshop.sequences.look_up(path), [&](int sequence) {
        const TokenSpan held = path.tokens.first(workshop.context.length(sequence));
        const Digest owner = owner_of(place);
        store::SnapshotWriter file(place.file);
        file.add(std::as_bytes(std::span(owner)));
        file.add(std::as_bytes(held));
        write_state(workshop.context, sequence, held, file);
        return Snapshot{.tokens = {held.begin(), held.end()}, .bytes = file.finish()};
    });
}

std::optional<Snapshot> load_snapshot(const Workshop& workshop, const SnapshotPlace& place) {
    store::SnapshotReader file(place.file);
    if (const Digest owner = owner_of(place); !std::ranges::equal(file.next(), std::as_bytes(std::span(owner))))
        throw InvalidInput("names a file that was saved with another model, engine, cache type, key or salt");
    const std::vector<std::byte> spelled = file.next();
    Snapshot snapshot{.tokens = Tokens(spelled.size() / sizeof(Token)), .bytes = file.size()};
    if (snapshot.tokens.empty()) return snapshot;
    std::memcpy(snapshot.tokens.data(), spelled.data(), snapshot.tokens.size() * sizeof(Token));
    if (count(snapshot.tokens) > workshop.context.usable_cells())
        throw InvalidInput("names a file with more tokens than the context has; raise -c");

    return with_sequence(workshop, {place.scope, snapshot.tokens}, {}, [&](int sequence) {
        try {
            read_state(workshop.context, sequence, snapshot.tokens, file);
        } catch (...) {
            workshop.context.clear(sequence);
            throw;
        }
        workshop.sequences.advance(sequence, snapshot.tokens);
        return snapshot;
    });
}

}  // namespace reprise::scheduler
