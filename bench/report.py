"""The Markdown report of `scripts/bench`. Every ratio is reprise's figure over that of the part's best peer."""

from collections.abc import Iterator

from bench.comparison import HEADER, Row
from bench.player import Cost
from bench.results import Results
from tools.replay.floor import STALL

SAME_WORK_TOKENS = 8  # Servers resume a few tokens apart even where neither has lost anything.


def scenario_table(results: Results) -> Iterator[str]:
    yield "| scenario | best peer | seconds | peer | ratio | with work between requests | computed | peer | floor |"
    yield "|---|---|" + "--:|" * 7
    for name, requests in results.scenarios.items():
        peer = results.best_peer(name)
        sides = [[request[server] for request in requests] for server in (0, peer)]
        ours, theirs = results.seconds(name, 0), results.seconds(name, peer)
        our_rest, their_rest = (sum(cost.between_s for cost in side) for side in sides)
        computed = " | ".join(f"{sum(cost.computed + cost.idle for cost in side):,}" for side in sides)
        floor = sum(cost.floor or 0 for cost in sides[1])
        yield (
            f"| `{name}` | {results.name(peer)} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} "
            f"| {(ours + our_rest) / (theirs + their_rest):.2f} | {computed} | {f'{floor:,}' if floor else ''} |"
        )


def trace_rows(results: Results) -> Iterator[str]:
    """Both servers are held to the new text of reprise's prompts."""
    for name, requests in results.scenarios.items():
        new = [request[0].new for request in requests if request[0].new is not None]
        if not new:
            continue
        sides = [[request[server].computed for request in requests] for server in (0, results.best_peer(name))]
        ours, theirs = map(sum, sides)
        stalls = [sum(computed - due > STALL for computed, due in zip(side, new, strict=True)) for side in sides]
        idle = sum(request[0].idle for request in requests)
        ratios = " | ".join(f"{tokens / sum(new):.2f}" for tokens in (ours, ours + idle, theirs))
        yield f"| `{name}` | {sum(new):,} | {ours:,} | {idle:,} | {ratios} | {stalls[0]} | {stalls[1]} |"


def trace_paragraphs(results: Results) -> Iterator[str]:
    if rows := list(trace_rows(results)):
        yield "## New text in the traces"
        header = "| trace | new text | computed | idle work | computed / new | with idle work | peer | stalls | peer |"
        yield "\n".join([header, "|---|" + "--:|" * 8, *rows])
        yield f"A stall is a request that computes over {STALL:,} tokens more than are new."


def pairs(results: Results) -> Iterator[tuple[str, Cost, Cost]]:
    """Each request, with its cost on reprise and on its scenario's best peer."""
    for name, requests in results.scenarios.items():
        peer = results.best_peer(name)
        for number, request in enumerate(requests, 1):
            yield f"request {number} of `{name}`", request[0], request[peer]


def waste(cost: Cost) -> int:
    return 0 if cost.floor is None else cost.computed - cost.floor


def worst_request(results: Results) -> Iterator[str]:
    """It is chosen by the peer's tokens, so reprise's own result has no say."""
    if wasteful := [pair for pair in pairs(results) if waste(pair[2]) > 0]:
        label, ours, theirs = max(wasteful, key=lambda pair: waste(pair[2]))
        yield (
            f"The peer wastes most on {label}: it computes {theirs.computed:,} tokens, of which {theirs.floor:,} are "
            f"new, and reprise {ours.computed:,}. The first token takes {ours.first_token_s:.2f} s against the peer's "
            f"{theirs.first_token_s:.2f} s: {theirs.first_token_s / ours.first_token_s:.1f} times as fast."
        )


def medians(rows: list[Row]) -> str:
    return "\n".join([f"| median of | {HEADER}", *map(str, rows)])


def scenario_paragraphs(results: Results) -> Iterator[str]:
    yield "## Scenarios"
    yield "\n".join(scenario_table(results))
    yield "Computed tokens include those that were prefilled between requests."
    yield from worst_request(results)
    if alike := [(a, b) for _, a, b in pairs(results) if abs(a.computed - b.computed) <= SAME_WORK_TOKENS]:
        waits = [(1000 * ours.total_s, 1000 * theirs.total_s) for ours, theirs in alike]
        yield medians([Row(f"the {len(alike)} requests where both compute as much", "ms", waits)])
    if unequal := sum(ours.generated != theirs.generated for _, ours, theirs in pairs(results)):
        yield f"The replies differed in length on {unequal} requests."


def stream_paragraphs(results: Results) -> Iterator[str]:
    peer = results.best_streaming_peer()
    yield f"## {results.streams} streams at once, against {results.name(peer)}"
    rounds = [(speeds[0], speeds[peer]) for speeds in results.stream_rounds]
    decoding = [(ours.decoding, theirs.decoding) for ours, theirs in rounds if ours.decoding and theirs.decoding]
    whole = [(ours.with_prompts, theirs.with_prompts) for ours, theirs in rounds]
    figures = {"while all decode": decoding, "prompts included": whole}
    yield medians([Row(label, "tokens/s", speeds) for label, speeds in figures.items() if speeds])
    if apart := len(rounds) - len(decoding):
        yield f"In {apart} of {len(rounds)} rounds, a server never ran all streams at once."
    drafts = [sum(speed.accepted_drafts for speed in side) for side in zip(*rounds, strict=True)]
    if any(drafts):
        yield f"Of the streams' tokens, reprise took {drafts[0]:,} from drafts and the peer {drafts[1]:,}."


def paragraphs(results: Results) -> Iterator[str]:
    yield f"# {results.model}, at scale {results.scale:g} on {results.cores} cores"
    yield "\n".join(f"    {name}: {command}" for name, command in results.commands.items())
    yield "Ratios are reprise's figure over the best peer's. The method is in reprise's `docs/benchmarks.md`."
    if results.scenarios:
        yield from scenario_paragraphs(results)
        yield from trace_paragraphs(results)
    if results.stream_rounds:
        yield from stream_paragraphs(results)
    for name, reason in results.refusals.items():
        yield f"`{name}` is left out:\n\n    {reason}"


def markdown(results: Results) -> str:
    return "\n\n".join(paragraphs(results)) + "\n"
