"""Which worker takes which samples.

Every epoch has one seeded order, and rounds take it from the front. So one number, the samples seen, is the
whole position of a run, and any number of workers can carry on from it.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import torch

SPEED_MEMORY = 0.7  # the share of a worker's known speed that outlasts one more round


class Deal(NamedTuple):
    steps: list[list[int]]  # this worker's samples, step by step
    start: int  # samples seen by all workers before the round
    end: int  # and after it


class Schedule:
    """Every worker keeps one, and they stay alike because they are told the same things in the same order."""

    def __init__(self, size: int, seed: int | None, step_size: int, frequency: int, workers: int) -> None:
        self._size = size
        self._seed = seed  # None keeps the dataset's order
        self._step_size = step_size
        self._frequency = frequency
        self._sample_s = [0.0] * workers
        self._epoch = -1
        self._order = torch.empty(0)

    def observe(self, sample_s: Sequence[float]) -> None:
        """Takes each worker's seconds a sample in the last round; 0 if it had none."""
        for rank, (old, new) in enumerate(zip(self._sample_s, sample_s, strict=True)):
            self._sample_s[rank] = (
                SPEED_MEMORY * old + (1 - SPEED_MEMORY) * new if old and new else old or new
            )

    def quotas(self) -> list[int]:
        """Steps in a round, in proportion to speed once it is known, and `frequency` on average."""
        if not all(self._sample_s):
            return [self._frequency] * len(self._sample_s)
        mean_speed = sum(1 / seconds for seconds in self._sample_s) / len(self._sample_s)
        return [max(1, round(self._frequency / seconds / mean_speed)) for seconds in self._sample_s]

    def deal(self, rank: int, start: int, total: int) -> Deal:
        """The round that follows `start` samples of a run of `total`. It ends early with its epoch."""
        epoch, first = divmod(start, self._size)
        limit = min(self._size, first + total - start)
        order, quotas = self._order_of(epoch), self.quotas()
        # Whole batches go round the workers, so that only an epoch's last one is short.
        turns = sorted((step / quota, taker) for taker, quota in enumerate(quotas) for step in range(quota))
        steps = [
            order[at : min(at + self._step_size, limit)].tolist()
            for at, (_, taker) in zip(range(first, limit, self._step_size), turns, strict=False)
            if taker == rank
        ]
        return Deal(steps, start, start + min(limit - first, len(turns) * self._step_size))

    def _order_of(self, epoch: int) -> torch.Tensor:
        if epoch != self._epoch:
            self._epoch = epoch
            if self._seed is None:
                self._order = torch.arange(self._size)
            else:
                generator = torch.Generator().manual_seed(mixed_seed(self._seed, epoch))
                self._order = torch.randperm(self._size, generator=generator)
        return self._order


def mixed_seed(*parts: int) -> int:
    return zlib.crc32(repr(parts).encode())
