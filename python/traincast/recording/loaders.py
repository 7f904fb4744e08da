"""Watches the script's data loaders: how many batches a step takes, their time, and the largest of them."""

import copy
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.data import dataloader

from .patching import wraps

Function = Callable[..., Any]
_TIMING_S, _SEARCH_S = 1.0, 3.0
_TIMED_BATCHES = 8


def tensors_of(batch: Any, depth: int = 4) -> Iterator[torch.Tensor]:
    if isinstance(batch, torch.Tensor):
        yield batch
    elif depth and isinstance(batch, Mapping | list | tuple):
        for item in batch.values() if isinstance(batch, Mapping) else batch:
            yield from tensors_of(item, depth - 1)
    elif depth and hasattr(batch, "to_dict"):  # a batch of graphs
        yield from tensors_of(batch.to_dict(), depth - 1)


def elements_of(batch: Any) -> int:
    return sum(tensor.numel() for tensor in tensors_of(batch))


class Watched:
    def __init__(self, loader: Any) -> None:
        self.loader = loader
        self.passes = 0
        self.sizes: set[int] = set()  # of its batches, in elements
        self.samples = getattr(loader.batch_sampler, "batch_size", None) or loader.batch_size
        self.substitute: Any = None
        self.batch_s: float | None = None
        self.searched = 0

    def length(self) -> int | None:
        try:
            return len(self.loader)
        except TypeError:
            return None

    def _batches(self) -> Iterator[Any]:
        """As one worker makes them."""
        loader = self.loader
        fetcher = dataloader._DatasetKind.create_fetcher(  # type: ignore[no-untyped-call]
            loader._dataset_kind, loader.dataset, loader._auto_collation, loader.collate_fn, loader.drop_last
        )
        return map(fetcher.fetch, loader._index_sampler)

    def survey(self, search: bool) -> Any:
        """Times the batches. With `search`, goes on for a while, and returns the largest if it is new."""
        times: list[float] = []
        largest, most = None, max(self.sizes, default=0)
        with _disable_current_modes():
            start = last = time.perf_counter()
            try:
                for batch in itertools.islice(self._batches(), None if search else _TIMED_BATCHES):
                    times.append(time.perf_counter() - last)
                    if (elements := elements_of(batch)) > most:
                        largest, most = batch, elements
                    last = time.perf_counter()
                    if last - start > (_SEARCH_S if search else _TIMING_S) and len(times) > 1:
                        break
            except Exception:  # a data set that works only in a worker
                return None
        if times:
            self.batch_s = sorted(times)[(len(times) - 1) // 2]
        self.searched = len(times)
        return largest


watched: dict[int, Watched] = {}
fetched: Counter[Watched] = Counter()  # batches so far


def install() -> None:
    @wraps(dataloader._BaseDataLoaderIter, "__init__")
    def _(init: Function, self: Any, loader: Any) -> None:
        pins, loader.pin_memory = loader.pin_memory, False
        init(self, loader)
        loader.pin_memory = pins
        self.watched = watched.setdefault(id(loader), Watched(loader))
        self.watched.passes += 1

    @wraps(dataloader._BaseDataLoaderIter, "__next__")
    def _(fetch: Function, self: Any) -> Any:
        batch, watch = fetch(self), self.watched
        fetched[watch] += 1
        watch.sizes.add(elements_of(batch))
        if not watch.samples and (first := next(tensors_of(batch), None)) is not None and first.dim():
            watch.samples = len(first)
        return batch if watch.substitute is None else copy.deepcopy(watch.substitute)
