"""Trains one model for a given number of seconds and saves its weights."""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

from tools.models.train.batches import Batches
from tools.models.train.config import SHAPES
from tools.models.train.conversations import Task
from tools.models.train.model import Model, compiled, linear, make_layout, rms_norm
from tools.models.train.optimizer import Optimizer
from tools.models.train.vocab import Vocab

DRAFT_DEPTH = 3
DRAFT_LOSS_WEIGHT = 0.15
TASK_WEIGHTS = {Task.IGNORED: 0.0, Task.PROMPT: 0.03, Task.RECALL: 6.0, Task.CALL: 1.5, Task.STORY: 0.4, Task.CODE: 0.4}


@compiled
def head_loss(hidden: Tensor, gain: Tensor, table: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    logits = linear(rms_norm(hidden, gain), table).float()
    return (F.cross_entropy(logits, targets, reduction="none") * weights).sum(), logits.argmax(-1)


class Trainer:
    """Runs steps; on a GPU, as one CUDA graph per row length."""

    def __init__(self, model: Model, tokens: int, device: str, use_graphs: bool) -> None:
        self.model = model.to(device)
        self.optimizer = Optimizer(model)
        self.batch = torch.zeros(4, tokens, dtype=torch.long, device=device)
        self.weights = torch.tensor([TASK_WEIGHTS.get(task, 1.0) for task in Task], device=device)
        self.counts = torch.zeros(4, len(Task), device=device)
        self.use_graphs = use_graphs
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self.pool = torch.cuda.graph_pool_handle() if use_graphs else None

    def compute(self, row_length: int) -> None:
        model = self.model
        tokens, positions, targets, tasks = self.batch
        layout = make_layout(positions, row_length)
        weights = self.weights[tasks] / (0.3 * len(tokens))
        table = model.embeddings()
        embedded = F.embedding(tokens, table)
        trunk_gain, draft_gain = (gain.exp() for gain in model.log_gain)

        hidden = model.trunk(embedded, layout)
        first = deep = model.draft(embedded, hidden, layout)
        # Drafting in runs: a run starts from the trunk's state, then feeds on its own output.
        run_starts = (layout.column % DRAFT_DEPTH == 0)[:, None].roll(-1, 0)
        for _ in range(DRAFT_DEPTH - 1):
            deep = model.draft(embedded, torch.where(run_starts, hidden, deep), layout)

        loss, best = head_loss(hidden, trunk_gain, table, targets, weights)
        first_loss, first_best = head_loss(first, draft_gain, table, targets, weights)
        deep_loss, deep_best = head_loss(deep, draft_gain, table, targets, weights)
        (loss + DRAFT_LOSS_WEIGHT * (first_loss + deep_loss)).backward()
        self.optimizer.step()
        hits = torch.stack([tasks >= 0, best == targets, first_best == best, deep_best == best])
        self.counts += hits.float() @ F.one_hot(tasks, len(Task)).float()

    def step(self, batch: Tensor) -> None:
        row_length = batch.shape[-1]
        self.batch.copy_(batch.flatten(1))
        if row_length in self.graphs:
            self.graphs[row_length].replay()
            return
        self.compute(row_length)
        if self.use_graphs:
            self.graphs[row_length] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graphs[row_length], pool=self.pool):
                self.compute(row_length)

    def report(self) -> str:
        """Per task since the last report: accuracy / MTP agreement at depth 1 / at depths 1 to 3."""
        rates = (100 * self.counts[1:] / self.counts[0].clamp(min=1)).T.tolist()
        self.counts.zero_()
        return " ".join("{}={:.2f}/{:.0f}/{:.0f}".format(t.name.lower(), *rates[t]) for t in Task if t != Task.IGNORED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--vocab", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="weights, as .npz")
    parser.add_argument("--resume", type=Path, help="weights to start from")
    parser.add_argument("--seconds", type=float, default=600, help="wall time, compilation included")
    parser.add_argument("--decay", type=float, default=0.7, help="final share of the time in which the rate falls")
    parser.add_argument("--short-steps", type=int, default=0, help="first steps that use short rows only")
    parser.add_argument("--tokens", type=int, default=32768, help="tokens per step")
    parser.add_argument("--workers", type=int, default=7)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-graphs", action="store_true")
    args = parser.parse_args()

    deadline = time.monotonic() + args.seconds
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)
    vocab = Vocab.load(args.vocab)
    source = Batches(vocab, args.tokens, args.seed, args.short_steps)
    batches = iter(DataLoader(source, batch_size=None, num_workers=args.workers))
    model = Model(SHAPES[args.shape], vocab.stems())
    if args.resume:
        model.load_state_dict({name: torch.from_numpy(array) for name, array in np.load(args.resume).items()})
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_stream(torch.cuda.Stream())  # graphs cannot be warmed up on the default stream
    trainer = Trainer(model, args.tokens, "cuda" if on_gpu else "cpu", on_gpu and not args.no_graphs)

    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        trainer.step(next(batches))  # compiles
        start = reported = time.monotonic()
        print(f"{args.shape}: compiled, {deadline - start:.0f} s left", flush=True)
        for step in itertools.count(1):
            now = time.monotonic()
            left = (deadline - now) / max(deadline - start, 1.0)
            if now - reported > 20 or left <= 0:
                reported = now
                print(f"{args.shape} {now - start:.0f}s step {step} {trainer.report()}", flush=True)
            if left <= 0:
                break
            trainer.optimizer.set_scale(min(1.0, step / 100, left / args.decay))
            trainer.step(next(batches))

    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    np.savez(args.out, **{name: (t.half() if t.ndim == 2 else t).numpy() for name, t in state.items()})


if __name__ == "__main__":
    main()
