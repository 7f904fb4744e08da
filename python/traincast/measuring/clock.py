"""Decides how many steps one trial runs, and sums up their times."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

LEAST_EPOCHS = 3
STEADY_EPOCHS = 8
STEADY_WITHIN = 0.02
WARMUP_EPOCHS = 2


@dataclass(frozen=True)
class Settings:
    """None leaves a figure to the clock."""

    max_time_s: float
    shortest_epoch_s: float
    epochs: int | None = None
    epoch_steps: int | None = None
    warmup: int | None = None


def spread(times: list[float]) -> float:
    """The relative standard deviation, judged by the median deviation so that a stall does not count."""
    middle = statistics.median(times)
    return 1.4826 * statistics.median(abs(each - middle) for each in times) / middle


def is_steady(times: list[float]) -> bool:
    """The median is known closely enough, and the two halves of the run agree on it."""
    if len(times) < STEADY_EPOCHS:
        return False
    half = len(times) // 2
    drift = statistics.median(times[half:]) / statistics.median(times[:half]) - 1
    return abs(drift) < STEADY_WITHIN and 1.25 * spread(times) / math.sqrt(len(times)) < STEADY_WITHIN


class Clock:
    """Start it before building the model. For each count that `runs` yields, take that many steps and then
    wait for the device."""

    def __init__(self, settings: Settings, after_first_step: Callable[[], None] = lambda: None) -> None:
        self._after_first_step = after_first_step
        self._settings = settings
        self._started = time.perf_counter()
        self._first_step_done = self._started
        self._epoch_steps = 1
        self._epochs: list[float] = []

    def runs(self) -> Iterator[int]:
        settings = self._settings
        yield 1  # allocates, traces and compiles, so it belongs to the set-up
        self._after_first_step()
        self._first_step_done = time.perf_counter()
        if settings.warmup is None:
            for _ in range(WARMUP_EPOCHS):
                began = time.perf_counter()
                yield self._epoch_steps
                self._size_epoch((time.perf_counter() - began) / self._epoch_steps)
                if time.perf_counter() - self._first_step_done > settings.max_time_s / 4:
                    break
        elif settings.warmup > 0:
            yield settings.warmup
            self._size_epoch((time.perf_counter() - self._first_step_done) / settings.warmup)
        self._epoch_steps = settings.epoch_steps or self._epoch_steps
        while not self._has_enough():
            began = time.perf_counter()
            yield self._epoch_steps
            self._epochs.append(time.perf_counter() - began)

    def _size_epoch(self, step_s: float) -> None:
        self._epoch_steps = math.ceil(self._settings.shortest_epoch_s / step_s)

    def _has_enough(self) -> bool:
        if self._settings.epochs is not None:
            return len(self._epochs) >= self._settings.epochs
        out_of_time = len(self._epochs) >= LEAST_EPOCHS and sum(self._epochs) >= self._settings.max_time_s
        return out_of_time or is_steady(self._epochs)

    def summary(self) -> dict[str, float | bool | None]:
        step_s = statistics.median(self._epochs) / self._epoch_steps
        until_first_s = self._first_step_done - self._started
        return {
            "step_s": step_s,
            "step_s_min": min(self._epochs) / self._epoch_steps,
            "step_s_max": max(self._epochs) / self._epoch_steps,
            "spread": spread(self._epochs) if len(self._epochs) > 1 else None,
            "epoch_steps": self._epoch_steps,
            "epochs": len(self._epochs),
            "steady": is_steady(self._epochs),
            "build_s": until_first_s - step_s if until_first_s > step_s else None,
        }
