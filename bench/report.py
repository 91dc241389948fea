"""The Markdown report of `scripts/bench`. Every ratio is reprise's figure over a peer's."""

from collections.abc import Iterator

from bench.comparison import HEADER, Row
from bench.player import Cost
from bench.results import Results

SAME_WORK_TOKENS = 8  # Servers resume a few tokens apart even where neither has lost anything.


def scenario_table(results: Results, peer: int) -> Iterator[str]:
    yield "| scenario | requests | seconds | peer | ratio | with work between requests | computed | peer | floor |"
    yield "|---|" + "--:|" * 8
    for name, requests in results.scenarios.items():
        sides = [[request[server] for request in requests] for server in (0, peer)]
        ours, theirs = results.seconds(name, 0), results.seconds(name, peer)
        our_rest, their_rest = (sum(cost.between_s for cost in side) for side in sides)
        computed = " | ".join(f"{sum(cost.computed for cost in side):,}" for side in sides)
        floor = sum(cost.floor or 0 for cost in sides[1])
        yield (
            f"| `{name}` | {len(requests)} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} "
            f"| {(ours + our_rest) / (theirs + their_rest):.2f} | {computed} | {f'{floor:,}' if floor else ''} |"
        )


def pairs(results: Results, peer: int) -> Iterator[tuple[str, Cost, Cost]]:
    for name, requests in results.scenarios.items():
        for number, request in enumerate(requests, 1):
            yield f"request {number} of `{name}`", request[0], request[peer]


def waste(cost: Cost) -> int:
    return 0 if cost.floor is None else cost.computed - cost.floor


def worst_request(results: Results, peer: int) -> Iterator[str]:
    """It is chosen by the peer's tokens alone, so neither noise nor reprise's own result has a say."""
    if wasteful := [pair for pair in pairs(results, peer) if waste(pair[2]) > 0]:
        label, ours, theirs = max(wasteful, key=lambda pair: waste(pair[2]))
        yield (
            f"The peer wastes most on {label}: it computes {theirs.computed:,} tokens, of which {theirs.floor:,} are "
            f"new, and reprise {ours.computed:,}. The first token takes {ours.first_token_s:.2f} s against the peer's "
            f"{theirs.first_token_s:.2f} s: {theirs.first_token_s / ours.first_token_s:.1f} times as fast."
        )


def paired_rows(results: Results, peer: int) -> Iterator[Row]:
    alike = [(a, b) for _, a, b in pairs(results, peer) if abs(a.computed - b.computed) <= SAME_WORK_TOKENS]
    if alike:
        label = f"the {len(alike)} requests where both compute as much"
        yield Row(label, "ms", [(1000 * a.total_s, 1000 * b.total_s) for a, b in alike])
    rounds = [(speeds[0], speeds[peer]) for speeds in results.stream_rounds]
    if decoding := [(a.decoding, b.decoding) for a, b in rounds if a.decoding and b.decoding]:
        yield Row(f"{results.streams} streams, while all decode", "tokens/s", decoding)
    if rounds:
        speeds = [(a.with_prompts, b.with_prompts) for a, b in rounds]
        yield Row(f"{results.streams} streams, prompts included", "tokens/s", speeds)


def caveats(results: Results, peer: int) -> Iterator[str]:
    if unequal := sum(ours.generated != theirs.generated for _, ours, theirs in pairs(results, peer)):
        yield f"The replies differed in length on {unequal} requests."
    rounds = [(speeds[0], speeds[peer]) for speeds in results.stream_rounds]
    if apart := sum(not (ours.decoding and theirs.decoding) for ours, theirs in rounds):
        yield f"In {apart} of {len(rounds)} rounds, a server never ran all {results.streams} streams at once."
    drafts = [sum(speed.accepted_drafts for speed in side) for side in zip(*rounds, strict=True)]
    if any(drafts):
        yield f"Of the streams' tokens, reprise took {drafts[0]:,} from drafts and the peer {drafts[1]:,}."


def paragraphs(results: Results) -> Iterator[str]:
    yield f"# {results.model}, at scale {results.scale:g} on {results.cores} cores"
    yield "\n".join(f"    {name}: {command}" for name, command in results.commands.items())
    yield "Ratios are reprise's figure over the peer's. The method is in reprise's `docs/benchmarks.md`."
    for peer, name in list(enumerate(results.commands))[1:]:
        yield f"## Against {name}"
        if results.scenarios:
            yield "\n".join(scenario_table(results, peer))
        yield from worst_request(results, peer)
        if rows := list(paired_rows(results, peer)):
            yield "\n".join([f"| median of | {HEADER}", *map(str, rows)])
        yield from caveats(results, peer)
    for name, reason in results.refusals.items():
        yield f"`{name}` is left out:\n\n    {reason}"


def markdown(results: Results) -> str:
    return "\n\n".join(paragraphs(results)) + "\n"
