"""A ready trainer, in rounds that any number of workers can carry on from."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import torch
import torch.distributed as dist

from .averaging import ParameterAveraging, require_count
from .batches import Batches
from .checkpoints import CheckpointError, Checkpoints
from .schedule import Deal, Schedule, mixed_seed
from .task import Task, to_device
from .timing import Statistics

OPTIMIZER_STATES = ("average", "keep", "reset")


def join(timeout_s: float = 600) -> torch.device:
    """Joins torchrun's group and returns this worker's device: a GPU on NCCL, or else the CPU on gloo.

    A worker that is silent for `timeout_s` counts as lost, so allow for the longest round and checkpoint.
    """
    on_gpu = torch.cuda.is_available()
    if not dist.is_initialized():
        if "RANK" not in os.environ:
            raise RuntimeError("start this with torchrun; on one machine, torchrun --standalone")
        if on_gpu:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        dist.init_process_group("nccl" if on_gpu else "gloo", timeout=timedelta(seconds=timeout_s))
    return torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")


class Revoked(SystemExit):
    """Some worker got SIGTERM. Uncaught, it exits with 143, so that torchrun restarts those that remain."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@dataclass(frozen=True)
class Round:
    """What a listener hears, on every worker, once the models are averaged."""

    number: int  # from 1, counted across restarts
    epoch: int  # from 0
    ends_epoch: bool
    loss: float  # the mean over all workers' samples
    samples: int  # of all workers
    workers: int  # active ones
    learning_rate: float  # of the first parameter group
    rank: int
    indexes: list[int]  # this worker's samples


@dataclass
class Trainer:
    """Trains a task by parameter averaging. docs/distributed.md describes the settings."""

    task: Task
    _: KW_ONLY
    workers: int | None = None  # that the learning rate was chosen for; by default, those at the first start
    batch_size: int = 16
    grad_accum: int = 1
    frequency: int = 5
    prefetch: int = 0
    loaders: int = 1
    optimizer_state: Literal["average", "keep", "reset"] = "average"
    scale_learning_rate: bool = True
    balance: bool = False
    autocast: torch.dtype | None = None
    shuffle: bool = True
    seed: int = 0
    listeners: Sequence[Callable[[Round], object]] = ()
    checkpoint_dir: str | os.PathLike[str] | None = None
    checkpoint_interval_s: float = 300
    statistics: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in ("batch_size", "grad_accum", "frequency", "loaders"):
            require_count(name, getattr(self, name))
        require_count("prefetch", self.prefetch, least=0)
        if self.workers is not None:
            require_count("workers", self.workers)
        if self.optimizer_state not in OPTIMIZER_STATES:
            raise ValueError(
                f"optimizer_state must be one of {OPTIMIZER_STATES}, not {self.optimizer_state!r}"
            )
        if not self.checkpoint_interval_s >= 0:
            raise ValueError(f"checkpoint_interval_s must be seconds, not {self.checkpoint_interval_s!r}")
        if not hasattr(self.task.dataset, "__len__") or len(self.task.dataset) == 0:
            raise ValueError("the dataset must have a length, and at least one sample")

    def fit(self, epochs: float | None = None, steps: int | None = None) -> list[float]:
        """Trains for `epochs`, or for the samples of `steps` steps by each of `workers`, counting what the
        checkpoints hold. Returns the mean loss of every round."""
        lengths = [length for length in (epochs, steps) if length is not None]
        if len(lengths) != 1 or not 0 < lengths[0] < math.inf:
            raise ValueError("give the run's length as either epochs or steps, above 0")
        join()
        run = _Run(self)
        per_unit = len(self.task.dataset) if epochs else run.workers * self.batch_size * self.grad_accum
        run.train(total=max(1, round(lengths[0] * per_unit)))
        return run.losses


class _Run:
    """One worker's state between a start and the next change of workers."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.task = trainer, trainer.task
        self.rank, self.active = dist.get_rank(), dist.get_world_size()
        self.device = next(self.task.model.parameters()).device
        self.workers = trainer.workers or self.active
        self.rates = [float(group["lr"]) for group in self.task.optimizer.param_groups]
        self.scaler = torch.GradScaler(self.device.type, enabled=trainer.autocast == torch.float16)
        self.order = {"samples": len(self.task.dataset), "seed": trainer.seed if trainer.shuffle else None}
        self.seen = 0
        self.losses: list[float] = []
        self.noticed = False
        self.checkpoints = Checkpoints(trainer.checkpoint_dir) if trainer.checkpoint_dir else None
        self._resume()
        self.saved_at = time.monotonic()
        self.averaging = ParameterAveraging(
            self.task.model, self.task.optimizer, trainer.frequency, trainer.optimizer_state == "average"
        )
        self.schedule = Schedule(
            len(self.task.dataset),
            self.order["seed"],
            trainer.batch_size * trainer.grad_accum,
            trainer.frequency,
            self.active,
        )
        self.statistics = Statistics(Path(trainer.statistics) if trainer.statistics else None, self.device)

    def train(self, total: int) -> None:
        trainer = self.trainer
        self._seed()
        batches = Batches(
            self.task.dataset,
            self.task.collate,
            trainer.prefetch,
            trainer.loaders,
            self.device.type == "cuda",
        )
        revoked = False
        with contextlib.closing(batches), self._heeding_sigterm():
            try:
                for deal in self._deals(batches, total):
                    revoked = self._round(deal, batches, total) and self.seen < total
                    self._checkpoint(last=revoked or self.seen == total)
                    if revoked:
                        break
            finally:
                self._set_rates(1)
            if self.rank == 0:
                self.statistics.publish(self._job(), self.averaging.exchange_bytes)
            dist.barrier()  # nobody restarts before the checkpoint is there
        if revoked:
            raise Revoked

    @contextlib.contextmanager
    def _heeding_sigterm(self) -> Iterator[None]:
        if not self.checkpoints or threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "noticed", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)

    def _passes(self, step: list[int]) -> list[list[int]]:
        size = self.trainer.batch_size
        return [step[at : at + size] for at in range(0, len(step), size)]

    def _deals(self, batches: Batches, total: int) -> Iterator[Deal]:
        """Deals a fixed number of rounds ahead, enough for the loaders, so that all workers deal alike."""
        ahead: deque[Deal] = deque()
        dealt = self.seen
        while ahead or dealt < total:
            while dealt < total and len(ahead) <= self.trainer.prefetch * self.trainer.loaders:
                ahead.append(self.schedule.deal(self.rank, dealt, total))
                dealt = ahead[-1].end
                # An empty share still takes a place in the queue, which must not run dry.
                for indexes in [part for step in ahead[-1].steps for part in self._passes(step)] or [[]]:
                    batches.ask(indexes)
            yield ahead.popleft()

    def _seed(self) -> None:
        """Dropout differs between workers, and a resumed run repeats an undisturbed one."""
        seed = mixed_seed(self.trainer.seed, self.seen, self.rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _set_rates(self, factor: float) -> None:
        for group, rate in zip(self.task.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor

    def _round(self, deal: Deal, batches: Batches, total: int) -> bool:
        """True if any worker has had SIGTERM."""
        factor = self.task.schedule(deal.start / total) if self.task.schedule else 1.0
        self._set_rates(factor * (self.active / self.workers if self.trainer.scale_learning_rate else 1))
        self._seed()
        self.task.model.train()
        indexes = [index for step in deal.steps for index in step]
        self.statistics.begin_round()
        started = time.perf_counter()
        if not deal.steps:
            batches.take()
        own_loss = float(sum(self._step(step, batches) for step in deal.steps))
        sample_s = [0.0] * self.active
        sample_s[self.rank] = (time.perf_counter() - started) / len(indexes) if indexes else 0.0

        self.statistics.wait_for_all()
        loss, notices, *sample_s = self.averaging.average([own_loss, self.noticed, *sample_s])
        self.statistics.end("exchange_s")
        if self.trainer.optimizer_state == "reset":
            self._reset_optimizer()
        if self.trainer.balance:
            self.schedule.observe(sample_s)
        self.seen = deal.end
        self.losses.append(loss / (deal.end - deal.start))
        self.statistics.end_round(len(self.losses), len(deal.steps), len(indexes))
        self._tell_listeners(deal, indexes)
        return notices > 0

    def _step(self, step: list[int], batches: Batches) -> Any:
        """One optimizer step. Returns the sum of its samples' losses, still on the device."""
        autocast, loss_sum = self.trainer.autocast, 0.0
        for indexes in self._passes(step):
            batch = to_device(batches.take(), self.device)
            self.statistics.end("data_s")
            with torch.autocast(self.device.type, autocast) if autocast else contextlib.nullcontext():
                loss = self.task.batch_loss(batch)
            self.scaler.scale(loss * (len(indexes) / len(step))).backward()
            loss_sum += loss.detach().float() * len(indexes)
            self.statistics.end("compute_s")
        self.scaler.step(self.task.optimizer)
        self.scaler.update()
        self.task.optimizer.zero_grad()
        self.averaging.count(len(step))
        self.statistics.end("update_s")
        return loss_sum

    def _reset_optimizer(self) -> None:
        optimizer = self.task.optimizer
        if isinstance(optimizer, torch.optim.Adagrad):  # the one that makes its state when it is built
            for state in optimizer.state.values():
                state["step"].zero_()
                state["sum"].fill_(optimizer.defaults["initial_accumulator_value"])
        else:
            optimizer.state.clear()

    def _tell_listeners(self, deal: Deal, indexes: list[int]) -> None:
        size = len(self.task.dataset)
        report = Round(
            number=len(self.losses),
            epoch=deal.start // size,
            ends_epoch=deal.end % size == 0,
            loss=self.losses[-1],
            samples=deal.end - deal.start,
            workers=self.active,
            learning_rate=self.task.optimizer.param_groups[0]["lr"],
            rank=self.rank,
            indexes=indexes,
        )
        for listener in self.trainer.listeners:
            listener(report)

    def _checkpoint(self, last: bool) -> None:
        due = last or time.monotonic() - self.saved_at >= self.trainer.checkpoint_interval_s
        if not self.checkpoints or self.rank != 0 or not due:
            return
        state = {
            "model": self.task.model.state_dict(),
            "optimizer": self.task.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "order": self.order,
            "seen": self.seen,
            "workers": self.workers,
            "losses": torch.tensor(self.losses, dtype=torch.float64),
        }
        try:
            self.checkpoints.save(len(self.losses), state)
        except (OSError, RuntimeError) as error:  # torch.save reports a full disk as the latter
            if last:
                raise
            warnings.warn(
                f"no checkpoint could be written to {self.checkpoints.folder}: {error}", stacklevel=1
            )
        self.saved_at = time.monotonic()

    def _resume(self) -> None:
        if not self.checkpoints or not (state := self.checkpoints.load_together()):
            return
        try:
            if state["order"] != self.order:
                raise ValueError(f"it had {state['order']}, and this run has {self.order}")
            self.task.model.load_state_dict(state["model"])
            self.task.optimizer.load_state_dict(state["optimizer"])
        except (RuntimeError, ValueError) as error:
            folder = self.checkpoints.folder
            raise CheckpointError(
                f"{folder} belongs to another run, so choose another folder: {error}"
            ) from error
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.seen, self.losses = state["seen"], state["losses"].tolist()
        self.workers = self.trainer.workers or state["workers"]

    def _job(self) -> dict[str, Any]:
        return {
            **self.task.job,
            "framework": "pytorch",
            "strategy": "parameter-averaging",
            "batch_size": self.trainer.batch_size,
            "grad_accum": self.trainer.grad_accum,
            "averaging_frequency": self.trainer.frequency,
            "average_optimizer_state": self.trainer.optimizer_state == "average",
        }
