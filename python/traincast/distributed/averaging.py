"""Local steps, then one weighted average (local SGD: McMahan et al., 2017; Stich, 2019)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor


class _Totals(NamedTuple):
    """What travels behind the tensors, summed over the workers."""

    samples: float
    steps: float
    running: float  # workers that have not called finish()
    new_state: float  # workers whose optimizer holds state that the others have not heard of


class _StateTensor(NamedTuple):
    """Enough to make a piece of optimizer state on a worker that has not stepped yet."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    on_host: bool


def require_count(name: str, value: int, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def _real(tensor: Tensor) -> Tensor:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0, 0, 0)


class ParameterAveraging:
    """Averages a model over the workers after every `frequency` optimizer steps.

    Make one on every worker, which gives them all rank 0's weights. Call `step` after each optimizer step and
    `finish` at the end. Workers may take different numbers of steps, or none. Frozen parameters are sent only
    at the start.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer | None = None,
        frequency: int = 5,
        average_optimizer_state: bool = True,
        process_group: dist.ProcessGroup | None = None,
    ) -> None:
        require_count("frequency", frequency)
        if not dist.is_initialized():
            raise RuntimeError(
                "ParameterAveraging needs a process group: start the program with torchrun and call "
                "torch.distributed.init_process_group() first"
            )
        if isinstance(model, torch.nn.parallel.DistributedDataParallel):
            raise ValueError("pass the plain model: DistributedDataParallel already exchanges at every step")
        self.model = model
        self.frequency = frequency
        self.rounds = 0  # averages so far
        self.exchange_bytes = 0  # what this worker put into the last one
        self._optimizer = optimizer if average_optimizer_state else None
        self._group = process_group
        self._samples = 0.0
        self._steps = 0
        self._trained: set[Tensor] = {p for p in model.parameters() if p.requires_grad}
        self._state: dict[tuple[int, str], Any] = {}
        self._flat = torch.empty(0)
        self._device = self._exchange_device()
        self._start_from_rank_0()
        saved = model.state_dict().keys()  # the other buffers are constants and caches
        self._agreed = {name: b.detach().clone() for name, b in model.named_buffers() if name in saved}

    def step(self, samples: float = 1) -> bool:
        """Counts one optimizer step on `samples` samples. True if it ended a round with an average."""
        self.count(samples)
        if self._steps < self.frequency:
            return False
        self.average()
        return True

    def count(self, samples: float) -> None:
        """Counts a step and never averages, for loops that call `average` themselves."""
        if not 0 <= samples < float("inf"):
            raise ValueError(f"samples must be a count, not {samples!r}")
        self._samples += float(samples)
        self._steps += 1

    def average(self, extras: Sequence[float] = ()) -> list[float]:
        """Ends the round now. `extras` travel in the same exchange; their sums over the workers come back."""
        return self._round(running=True, extras=extras)[1]

    def finish(self) -> None:
        """Averages the last steps, then joins the rounds of busier workers until all have finished."""
        while self._round(running=False, extras=())[0].running:
            pass

    def _exchange_device(self) -> torch.device:
        first = next(self.model.parameters(), None)
        if first is None:
            raise ValueError("the model has no parameters to average")
        if first.device.type == "cpu" and dist.get_backend(self._group) == "nccl":
            return torch.device("cuda", torch.cuda.current_device())
        return first.device

    def _gather(self, value: Any) -> list[Any]:
        values = [None] * dist.get_world_size(self._group)
        dist.all_gather_object(values, value, group=self._group)
        return values

    @torch.no_grad()
    def _start_from_rank_0(self) -> None:
        named = [*self.model.named_parameters(), *self.model.named_buffers()]
        own = [
            f"{name} {list(t.shape)} {t.dtype}{'' if t.requires_grad else ' (not trained)'}"
            for name, t in named
        ]
        # Exchanges of unequal size would hang or mix up tensors.
        layouts = self._gather(own)
        for rank, layout in enumerate(layouts):
            for first, other in itertools.zip_longest(layouts[0], layout, fillvalue="nothing more"):
                if first != other:
                    raise ValueError(f"the models differ: rank 0 has {first} where rank {rank} has {other}")
        source = 0 if self._group is None else dist.get_global_rank(self._group, 0)
        for _, tensor in named:
            sent = tensor.detach().to(self._device).contiguous()
            dist.broadcast(sent.view(-1).view(torch.uint8), source, group=self._group)
            tensor.copy_(sent)

    def _optimized(self) -> list[Tensor]:
        groups = self._optimizer.param_groups if self._optimizer else []
        return [parameter for group in groups for parameter in group["params"]]

    def _own_state(self) -> dict[tuple[int, str], Any]:
        states = self._optimizer.state if self._optimizer else {}
        return {
            (index, key): value
            for index, parameter in enumerate(self._optimized())
            for key, value in states.get(parameter, {}).items()
            if isinstance(value, Tensor | int | float)
        }

    def _agree_on_state(self) -> None:
        """Optimizers make state at a parameter's first gradient, so workers may hold different parts."""
        own = self._own_state()
        for key, value in own.items():
            if isinstance(value, Tensor):
                if value.is_sparse:
                    raise ValueError("sparse optimizer state cannot be averaged: keep each worker's own")
                own[key] = _StateTensor(tuple(value.shape), value.dtype, value.device.type == "cpu")
        for state in self._gather(own):
            self._state.update(state)

    def _state_tensors(self) -> list[tuple[str, Tensor]]:
        """The agreed state by key, made of zeros where this worker has none."""
        tensors = []
        optimized = self._optimized()
        for (index, key), form in self._state.items():
            assert self._optimizer
            state = self._optimizer.state[optimized[index]]
            if not isinstance(form, _StateTensor):
                state.setdefault(key, form)
                continue
            if state.get(key) is None:
                device = "cpu" if form.on_host else optimized[index].device
                state[key] = torch.zeros(form.shape, dtype=form.dtype, device=device)
            tensors.append((key, state[key]))
        return tensors

    @torch.no_grad()
    def _round(self, running: bool, extras: Sequence[float]) -> tuple[_Totals, list[float]]:
        if self._optimizer and self.rounds == 0:
            self._agree_on_state()
        # A parameter that was frozen during the round may have moved before that.
        self._trained.update(p for p in self.model.parameters() if p.requires_grad)
        own = _Totals(self._samples, self._steps, running, not self._own_state().keys() <= self._state.keys())
        sums = self._exchange(self._samples, [*own, *extras])
        totals = _Totals(*sums[: len(own)])
        if totals.new_state:
            self._agree_on_state()
        if totals.new_state or (totals.steps and not totals.samples):
            # Rare: new state needs its own average, and steps on no samples at all count alike.
            weight = self._samples if totals.samples else self._steps
            self._exchange(weight, [weight])
        self._samples, self._steps = 0.0, 0
        self.rounds += 1
        return totals, sums[len(own) :]

    def _buffer_changes(self) -> list[Tensor]:
        """Buffers travel as changes, so that masks of infinities and large integers stay exact."""
        changes = []
        for name, agreed in self._agreed.items():
            buffer = self.model.get_buffer(name)
            if buffer.is_floating_point() or buffer.is_complex():
                changes.append(_real(torch.where(buffer == agreed, 0, buffer - _finite(agreed))))
            else:
                changes.append((buffer.long() - agreed.long()).float())
        return changes

    def _apply_buffer_changes(self, changes: list[Tensor]) -> None:
        for (name, agreed), change in zip(self._agreed.items(), changes, strict=True):
            if agreed.is_floating_point() or agreed.is_complex():
                old = _real(agreed)
                old.copy_(torch.where(change == 0, old, _finite(old) + change))
            else:
                agreed.copy_(agreed.long() + change.round().long())
            self.model.get_buffer(name).copy_(agreed)

    def _exchange(self, weight: float, numbers: Sequence[float]) -> list[float]:
        """One all-reduce of every tensor times `weight`, and of `numbers`, whose first is the weight."""
        state, changes = self._state_tensors(), self._buffer_changes()
        tensors = [_real(p) for p in self.model.parameters() if p in self._trained]
        tensors += [_real(tensor) for _, tensor in state] + changes
        *parts, tail = self._flat_parts(tensors, len(numbers))
        for tensor, part in zip(tensors, parts, strict=True):
            if weight == 0:
                part.zero_()  # the loss of an empty batch is NaN, which a weight of 0 would not cancel
            elif (tensor.dtype, tensor.device) == (part.dtype, part.device):
                torch.mul(tensor, weight, out=part)
            else:
                part.copy_(tensor).mul_(weight)
        tail.copy_(torch.tensor(numbers, dtype=tail.dtype))
        dist.all_reduce(self._flat, group=self._group)
        sums: list[float] = tail.tolist()
        if sums[0] > 0:
            for tensor, part in zip(tensors, parts, strict=True):
                if (tensor.dtype, tensor.device) == (part.dtype, part.device):
                    torch.div(part, sums[0], out=tensor)
                else:
                    part.div_(sums[0])
                    tensor.copy_(part if tensor.is_floating_point() else part.round_())
            self._apply_buffer_changes(changes)
            for key, tensor in state:
                if key == "step":
                    tensor.round_()
        return sums

    def _flat_parts(self, tensors: list[Tensor], extra: int) -> list[Tensor]:
        """Views of one reused buffer, of at least 32 bits: 16-bit weights times samples overflow."""
        sizes = [tensor.numel() for tensor in tensors] + [extra]
        dtype = torch.float64 if any(t.dtype == torch.float64 for t in tensors) else torch.float32
        if (self._flat.numel(), self._flat.dtype) != (sum(sizes), dtype):
            self._flat = torch.empty(sum(sizes), dtype=dtype, device=self._device)
        self.exchange_bytes = self._flat.nbytes
        *parts, tail = self._flat.split_with_sizes(sizes)
        return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)] + [tail]
