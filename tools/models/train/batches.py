"""An endless, seeded stream of training batches with one conversation per row."""

import itertools
import random
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import IterableDataset, get_worker_info

from tools.models.train.config import CONTEXT_LENGTH
from tools.models.train.conversations import Conversation, log_uniform
from tools.models.train.corpus import Corpus
from tools.models.train.vocab import Vocab

ROW_LENGTHS = {256: 15, 512: 27, 1024: 22, 2048: 14, 4096: 12, 8192: 6, 16384: 4}  # length: share of steps
SHORT_ROW = 512
MAX_GAPS = 4


class Batches(IterableDataset[NDArray[np.int64]]):
    """Yields [4, rows, length] arrays: tokens, positions, next tokens and the next tokens' tasks."""

    def __init__(self, vocab: Vocab, tokens: int, seed: int, short_steps: int) -> None:
        self.vocab, self.tokens, self.seed, self.short_steps = vocab, tokens, seed, short_steps
        self.corpus = Corpus(vocab.fragments())

    def row(self, rng: random.Random, length: int) -> NDArray[np.int64]:
        conversation = Conversation(rng, self.corpus, length)
        ids: list[int] = []
        tasks: list[int] = []
        while len(ids) <= length:
            for text, task in conversation.exchange(length - len(ids)):
                encoded = self.vocab.encode(text)
                ids += encoded
                tasks += [task] * len(encoded)
        tokens = np.array(ids[: length + 1])

        # Jumps in position between messages show the model distances far beyond the row length.
        positions = np.arange(length)
        if rng.random() < 0.4:
            boundaries = np.flatnonzero(tokens[:-1] == self.vocab.ids["<|im_start|>"])
            for _ in range(rng.randint(1, MAX_GAPS)):
                positions[rng.choice(boundaries) :] += log_uniform(rng, 100, CONTEXT_LENGTH // MAX_GAPS)
        return np.stack([tokens[:-1], positions, tokens[1:], np.array(tasks[1 : length + 1])])

    def __iter__(self) -> Iterator[NDArray[np.int64]]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        for step in itertools.count(worker, workers):
            rng = random.Random(f"{self.seed}/{step}")
            longest = min(self.tokens, SHORT_ROW) if step < self.short_steps else self.tokens
            lengths = [n for n in ROW_LENGTHS if n <= longest]
            (length,) = rng.choices(lengths, [ROW_LENGTHS[n] for n in lengths])
            yield np.stack([self.row(rng, length) for _ in range(self.tokens // length)], axis=1)
