"""Finds the steady step on the tape, and stops the script when enough of them have run."""

import functools
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from . import length, loaders, storage
from .dispatch import tensors_in
from .patching import Refusal, wraps
from .tape import Block, Free, Run, tape

Function = Callable[..., Any]
MOST_STEPS = 24  # where they differ
# Seconds of stepping: until the first, three like steps are wanted, and until the second, two. The third
# ends the sampling of steps that differ.
PATIENT_S, HURRIED_S, SAMPLING_S = 3.0, 4.0, 15.0
LONGEST_PERIOD = 32  # updates to wait for an optimizer that has not had its turn


@dataclass
class Mark:
    """The end of one update."""

    updater: int
    position: int  # on the tape
    backwards: int
    fetched: Counter[loaders.Watched]
    sample: tuple[torch.dtype, torch.Size] | None  # the first model's first input
    loops: Any


@dataclass
class Step:
    marks: list[Mark]
    before: Mark
    is_typical: bool = True  # not run on the largest batch that a search found
    operators: list[Any] = field(init=False)

    def __post_init__(self) -> None:
        events = tape.events[self.before.position : self.marks[-1].position]
        self.operators = [event.operator for event in events if type(event) is Run]

    @property
    def fetched(self) -> Counter[loaders.Watched]:
        return self.marks[-1].fetched - self.before.fetched

    @property
    def work(self) -> list[Any]:
        """Without the scalars of logging, which come and go."""
        return [op for op in self.operators if any(len(spec) > 1 for spec in op.inputs)]


def _local(tensor: Any) -> Any:
    return getattr(tensor, "_local_tensor", tensor)


def _give_role(tensors: Any, role: str) -> None:
    for tensor in tensors_in(list(tensors)):
        if (held := storage.contents(_local(tensor))) and held.block:
            held.block.role = role


class Watcher:
    def __init__(self, finish: Callable[["Watcher"], None]) -> None:
        self.finish = finish
        self.marks: list[Mark] = []
        self.optimizers: dict[int, Any] = {}
        self.modules: dict[int, torch.nn.Module] = {}  # the outermost that have run
        self.backwards = 0
        self.sample: Any = None
        self.first_s = 0.0
        self.typical_marks: int | None = None  # set when the largest batch is put in
        self.lengths: list[length.Length] = []
        self.stated: length.Length | None = None
        self.manual = False  # steps are marked by the caller

    def install(self) -> None:
        register_optimizer_step_pre_hook(self._before_update)
        register_optimizer_step_post_hook(self._after_update)

        @wraps(torch.optim.Optimizer, "__init__")
        def _(init: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
            init(optimizer, *args, **kwargs)
            self.optimizers[id(optimizer)] = optimizer

        @wraps(torch.autograd, "_engine_run_backward")
        def _(
            run: Function, outputs: Any, seeds: Any, keep: bool, create_graph: bool, *args: Any, **kwargs: Any
        ) -> Any:
            before, tape.modules, tape.differentiable = (tape.modules, tape.differentiable), 0, create_graph
            try:
                return run(outputs, seeds, keep, create_graph, *args, **kwargs)
            finally:
                tape.modules, tape.differentiable = before

        @wraps(torch.autograd, "backward")
        def _(backward: Function, *args: Any, **kwargs: Any) -> None:
            outermost = torch._C._current_autograd_node() is None
            backward(*args, **kwargs)
            self.backwards += outermost
            if outermost and not self.optimizers and not self.manual:  # the script updates by hand
                self.mark(0)

        @wraps(torch.nn.Module, "_call_impl")
        def _(call: Function, module: Any, *args: Any, **kwargs: Any) -> Any:
            if not tape.modules and torch._C._current_autograd_node() is None:
                self._entered(module, (args, {"": kwargs.get("input_ids"), **kwargs}))
            tape.modules += 1
            try:
                return call(module, *args, **kwargs)
            finally:
                tape.modules -= 1

    def _entered(self, module: torch.nn.Module, inputs: Any) -> None:
        first = next((tensor for tensor in loaders.tensors_of(inputs) if tensor.dim()), None)
        if next(module.parameters(), None) is not None:
            self.modules[id(module)] = module
            if self.sample is None and first is not None and torch.is_grad_enabled():
                listed = inputs[0][0] if inputs[0] else ()  # detectors take a list of images
                is_list = (
                    first.dim() == 3
                    and isinstance(listed, list)
                    and all(isinstance(each, torch.Tensor) for each in listed)
                )
                self.sample = first.dtype, torch.Size([len(listed), *first.shape]) if is_list else first.shape

    def weights(self) -> list[Any]:
        trained = [
            p for each in self.optimizers.values() for group in each.param_groups for p in group["params"]
        ]
        used = [weight for module in self.modules.values() for weight in module.parameters()]
        return list({id(weight): weight for weight in used or trained}.values())

    def _before_update(self, optimizer: Any, args: Any, kwargs: Any) -> Any:
        """Lightning and L-BFGS run the passes inside the optimizer's step, as its closure."""

        def name_gradients() -> None:
            _give_role((p.grad for group in optimizer.param_groups for p in group["params"]), "gradients")

        def passes(closure: Function) -> Any:
            depth, tape.updating = tape.updating, 0
            try:
                return closure()
            finally:
                tape.updating = depth
                name_gradients()

        tape.updating += 1
        name_gradients()
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": functools.partial(passes, kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], functools.partial(passes, args[1]), *args[2:]), kwargs
        return None

    def _after_update(self, optimizer: Any, *args: Any) -> None:
        tape.updating -= 1
        _give_role(
            (list(state.values()) for state in optimizer.state.values() if isinstance(state, dict)),
            "optimizer",
        )
        if not tape.updating and not self.manual:
            self.mark(id(optimizer))

    def mark(self, updater: int) -> None:
        if not self.marks:
            self.first_s = time.process_time()
            self.stated, self.lengths = length.from_trainer(), length.from_names()
        loops = length.open_loops() if len(self.marks) < 4 * LONGEST_PERIOD else []
        self.marks.append(
            Mark(updater, len(tape.events), self.backwards, loaders.fetched.copy(), self.sample, loops)
        )
        self.sample = None
        if len(self.marks) == 2 and not any(type(event) is Run for event in tape.events):
            raise Refusal(
                "it trains on the CPU: nothing was moved to a GPU. Pass the argument that makes it use one"
            )
        if self._is_enough():
            self.finish(self)

    def _period(self) -> int | None:
        """The fewest updates that repeat and give each optimizer its turn."""
        order = [mark.updater for mark in self.marks]
        updaters = set(order)
        if self._is_waiting(updaters) and len(order) < LONGEST_PERIOD:
            return None
        for period in range(len(updaters), len(order)):
            last = order[-period:]
            repeats = all(
                order[-1 - i] == order[-1 - i - period] for i in range(min(period, len(order) - period))
            )
            if repeats and set(last) == updaters and len(order) >= 2 * period:
                return period
        return None

    def _is_waiting(self, updaters: set[int]) -> bool:
        """For an optimizer of weights that no other has updated."""

        def weights(key: int) -> set[int]:
            return {id(p) for group in self.optimizers[key].param_groups for p in group["params"]}

        updated = set().union(*(weights(key) for key in updaters & self.optimizers.keys()))
        return not self.manual and any(
            not weights(key) <= updated for key in self.optimizers.keys() - updaters
        )

    def steps(self, period: int | None = None) -> list[Step]:
        """All but the first, which lacks the optimizer's state."""
        period = period or self._period() or len({mark.updater for mark in self.marks})
        typical = self.typical_marks or len(self.marks)
        ends = range(len(self.marks), 2 * period - 1, -period)
        return [
            Step(self.marks[end - period : end], self.marks[end - period - 1], end <= typical)
            for end in reversed(ends)
        ]

    def _is_enough(self) -> bool:
        if not (period := self._period()):
            return len(self.marks) > LONGEST_PERIOD * MOST_STEPS + 2 * len(self.optimizers)
        if self.typical_marks:  # a trainer may fetch one step ahead
            return len(self.marks) >= self.typical_marks + 2 * period
        steps, spent_s = self.steps(period), time.process_time() - self.first_s
        watch = training_loader(steps[-1])
        varies = watch is not None and len(watch.sizes) > 1
        alike = 3 if spent_s < PATIENT_S else 2 if spent_s < HURRIED_S or "devices" in tape.facts else 1
        if not varies and len(steps) >= alike and all(s.work == steps[-1].work for s in steps[-alike:]):
            del self.marks[: max(0, len(self.marks) - (alike + 1) * period)]
            return True
        if len(steps) < MOST_STEPS and spent_s < SAMPLING_S:
            return False
        if watch and varies and (largest := watch.survey(search=True)) is not None:
            watch.substitute, self.typical_marks = largest, len(self.marks)
        return self.typical_marks is None

    def name_weights(self) -> None:
        """Whatever else outlasts every step, such as buckets or a data set, is workspace."""
        freed = {event.block for event in tape.events if type(event) is Free}
        for event in tape.events[: self.steps()[0].marks[-1].position]:
            if type(event) is Block and event.role == "activations" and event not in freed:
                event.role = "workspace"
        for module in self.modules.values():
            _give_role(module.buffers(), "weights")
        for weight in self.weights():
            _give_role([weight, getattr(getattr(weight, "quant_state", None), "absmax", None)], "weights")
            _give_role([weight.grad if weight.is_leaf else None], "gradients")


def training_loader(step: Step) -> loaders.Watched | None:
    """Of those that the step took batches from, the one that was opened first."""
    return next((watch for watch in loaders.watched.values() if step.fetched[watch]), None)


def elements(weight: Any) -> int:
    """Before bitsandbytes packed it or FSDP cut it up."""
    whole = getattr(getattr(weight, "quant_state", None), "shape", None)
    return int(math.prod(whole or getattr(weight, "_unpadded_unsharded_size", weight.shape)))
