"""Loads the batches of the coming rounds."""

from __future__ import annotations

import signal
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset


class _ByIndexes(Dataset[Any]):
    def __init__(self, dataset: Any, collate: Callable[[list[Any]], Any]) -> None:
        self._dataset = dataset
        self._collate = collate

    def __getitem__(self, indexes: list[int]) -> Any:
        return self._collate([self._dataset[index] for index in indexes]) if indexes else None


def _outlast_the_notice(_loader: int) -> None:
    # torchrun and Slurm signal every process, and the round must still end to be saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


class Batches:
    """Gives batches in the order asked for. Keep `loaders` times `prefetch` more asked for than taken."""

    def __init__(
        self, dataset: Any, collate: Callable[[list[Any]], Any], prefetch: int, loaders: int, pin: bool
    ) -> None:
        self._asked: deque[list[int]] = deque()
        self._stream: Iterator[Any] | None = None
        self._loader = DataLoader(
            _ByIndexes(dataset, collate),
            batch_size=None,
            sampler=self._indexes(),
            num_workers=loaders if prefetch else 0,
            prefetch_factor=prefetch or None,
            worker_init_fn=_outlast_the_notice,
            pin_memory=pin,
            generator=torch.Generator().manual_seed(torch.initial_seed()),
        )

    def _indexes(self) -> Iterator[list[int]]:
        while self._asked:
            yield self._asked.popleft()

    def ask(self, indexes: list[int]) -> None:
        self._asked.append(indexes)

    def take(self) -> Any:
        if self._stream is None:
            self._stream = iter(self._loader)
        return next(self._stream)

    def close(self) -> None:
        # Left to the garbage collector, a traceback could keep the loaders alive, and they ignore SIGTERM.
        getattr(self._stream, "_shutdown_workers", lambda: None)()
        self._stream = None
