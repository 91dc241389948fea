#include "kv/slot_transfer.h"

#include <array>
#include <cstring>

#include "base/errors.h"
#include "store/slot_file.h"

namespace reprise::kv {
namespace {

// A part of the format.
constexpr int kBlockTokens = 1024;

int block_end(TokenSpan tokens, int from) { return whole_above(tokens, std::min(count(tokens), from + kBlockTokens)); }

Digest owner_of(const SlotFile& place) { return digest_of({place.identity, place.scope}); }

// Runs `work` on a sequence that is busy meanwhile.
template <class Work>
std::optional<SlotContents> with_sequence(const EngineAccess& access, const Path& path, const CacheLookup& lookup,
                                          const Work& work) {
    const Lease lease = access.kv.acquire(
        {.prompt = path, .lookup = lookup, .in_conversation = true, .reserved_cells = access.reserved_cells});
    while (lease && lease->is_restoring()) {
        if (lease->continue_restore(kIdleTimeout) == Loading::failed) return std::nullopt;
    }
    if (!lease) return std::nullopt;
    access.kv.with_free_spare();
    return work(*lease);
}

void write_state(engine::Context& context, int sequence, TokenSpan tokens, store::SlotFileWriter& file) {
    const StateShape& shape = context.shape();
    std::vector<std::byte> buffer;
    for (int from = 0; from < count(tokens); from = block_end(tokens, from)) {
        buffer.resize(shape.block.of(block_end(tokens, from) - from));
        file.add(std::span(buffer).first(context.save_block(sequence, from, block_end(tokens, from), buffer)));
    }
    if (!shape.needs_checkpoints() || tokens.empty()) return;
    const int from = shape.window_start(count(tokens));
    buffer.resize(context.measure_checkpoint(sequence).value_or(shape.checkpoint.of(count(tokens) - from)));
    context.hold_checkpoint(sequence, from, count(tokens));
    file.add(std::span(buffer).first(context.save_held(buffer)));
}

void read_state(engine::Context& context, int sequence, TokenSpan tokens, store::SlotFileReader& file) {
    context.begin_restore(sequence, sequence, 0, tokens);
    for (int from = 0; from < count(tokens); from = block_end(tokens, from))
        context.append_block(sequence, {.from = from, .to = block_end(tokens, from), .bytes = file.next()});
    const auto checkpoint = context.shape().needs_checkpoints() ? file.next() : std::vector<std::byte>();
    context.finish_restore(
        sequence, count(tokens),
        std::array{engine::Saved{
            .from = context.shape().window_start(count(tokens)), .to = count(tokens), .bytes = checkpoint}});
}

}  // namespace

std::optional<SlotContents> export_slot(const EngineAccess& access, const SlotFile& place, Tokens tokens) {
    tokens.resize(whole_below(tokens, std::min(count(tokens), access.context.usable_cells() - 1)));
    tokens.push_back(0);  // A prompt's last token is never reused.
    const Path path{place.scope, tokens};
    return with_sequence(access, path, access.kv.look_up(path), [&](Sequence& leased) {
        const int sequence = leased.id();
        const TokenSpan held = path.tokens.first(access.context.length(sequence));
        const Digest owner = owner_of(place);
        store::SlotFileWriter file(place.file);
        file.add(std::as_bytes(std::span(owner)));
        file.add(std::as_bytes(held));
        write_state(access.context, sequence, held, file);
        return SlotContents{.tokens = {held.begin(), held.end()}, .bytes = file.finish()};
    });
}

std::optional<SlotContents> import_slot(const EngineAccess& access, const SlotFile& place) {
    store::SlotFileReader file(place.file);
    if (const Digest owner = owner_of(place); !std::ranges::equal(file.next(), std::as_bytes(std::span(owner))))
        throw InvalidInput("names a file that was saved with another model, engine, cache type, key or salt");
    const std::vector<std::byte> spelled = file.next();
    SlotContents contents{.tokens = Tokens(spelled.size() / sizeof(Token)), .bytes = file.size()};
    if (contents.tokens.empty()) return contents;
    std::memcpy(contents.tokens.data(), spelled.data(), contents.tokens.size() * sizeof(Token));
    if (count(contents.tokens) > access.context.usable_cells())
        throw InvalidInput("names a file with more tokens than the context has; raise -c");

    return with_sequence(access, {place.scope, contents.tokens}, {}, [&](Sequence& leased) {
        const int sequence = leased.id();
        try {
            read_state(access.context, sequence, contents.tokens, file);
        } catch (...) {
            access.context.clear(sequence);
            throw;
        }
        leased.advance(contents.tokens);
        return contents;
    });
}

}  // namespace reprise::kv
