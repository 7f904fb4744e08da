"""Writes the recorded steps in the form that src/model/recording/recording.h describes."""

import collections
import itertools
import linecache
import math
import os
from collections.abc import Hashable
from typing import Any

import torch

from . import length
from .patching import Refusal
from .repeats import fold
from .steps import Step, Watcher, elements, training_loader
from .tape import Block, Event, Free, Line, Operator, Run, Site, tape

_OPTIMIZERS = {
    "sgd",
    "rmsprop",
    "adam",
    "adamw",
    "adafactor",
    "adadelta",
    "adagrad",
    "adamax",
    "nadam",
    "muon",
}
_OPTIMIZERS |= {"lamb", "lion"}


class Table(dict[Hashable, int]):
    """Numbers what it is asked for."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return self[key]


def _place(line: Line | None, is_library: bool = False) -> str:
    """No folder above the working one is named, as the file may be shared."""
    if not line:
        return ""
    relative = os.path.relpath(line[0])
    return f"{os.path.basename(line[0]) if is_library or relative.startswith('..') else relative}:{line[1]}"


def _site(site: Site) -> list[str]:
    user, library = site
    shown = library or user
    return [_place(user), _place(library, True), linecache.getline(*shown).strip()[:120] if shown else ""]


def _with_closing(step: Step) -> list[Event]:
    """Unscaling and clipping, between the last backward pass and the optimizer, belong to the update."""
    events, closing = tape.events[step.before.position : step.marks[-1].position], False
    for place, event in reversed(list(enumerate(events))):
        if isinstance(event, Run) and closing and event.context.phase == "forward":
            events[place] = Run(event.operator, event.context._replace(phase="optimizer"))
        elif isinstance(event, Run):
            closing = event.context.phase == "optimizer"
    return events


class Writer:
    def __init__(self) -> None:
        self.sites, self.tensors, self.operators, self.events = Table(), Table(), Table(), Table()

    def _allocation(self, block: Block) -> int:
        return self.events["allocate", block.size, self.sites[block.site], block.role]

    def step(self, step: Step, weight: float) -> dict[str, Any]:
        """A free names its allocation by kind and by place among the live ones, which layers have alike."""
        held: dict[Block, None] = {}
        for event in tape.events[: step.before.position]:
            if type(event) is Block:
                held[event] = None
            elif type(event) is Free:
                del held[event.block]
        held = {block: None for block in held if block not in tape.unused}
        live = collections.defaultdict(list)
        for block in held:
            live[self._allocation(block)].append(block)
        numbers = []
        for event in _with_closing(step):
            if isinstance(event, Run):
                site, phase, compiled = event.context
                numbers.append(
                    self.events["run", self.operators[event.operator], self.sites[site], phase, compiled]
                )
            elif isinstance(event, Block):
                numbers.append(self._allocation(event))
                live[numbers[-1]].append(event)
            elif event.block not in tape.unused:
                alike = live[kind := self._allocation(event.block)]
                place = len(alike) - 1 if alike[-1] is event.block else alike.index(event.block)
                numbers.append(
                    self.events["free", kind, place if 2 * place + 1 < len(alike) else place - len(alike)]
                )
                del alike[place]
        return {"weight": weight, "held": fold(list(map(self._allocation, held))), "events": fold(numbers)}

    def _operator(self, operator: Operator) -> list[Any]:
        tensors = ([self.tensors[spec] for spec in specs] for specs in (operator.inputs, operator.outputs))
        return [operator.name, *tensors, *([dict(operator.settings)] if operator.settings else [])]

    def tables(self) -> dict[str, Any]:
        operators = list(map(self._operator, self.operators))  # type: ignore[arg-type]
        return {
            "sites": list(map(_site, self.sites)),  # type: ignore[arg-type]
            "tensors": [[str(dtype).removeprefix("torch."), *shape] for dtype, *shape in self.tensors],  # type: ignore[misc,has-type]
            "operators": operators,
            "events": list(map(list, self.events)),  # type: ignore[arg-type]
        }


def _extent(step: Step) -> int:
    """Orders steps by size: the elements that their operators write."""
    return sum(math.prod(spec[1:]) for operator in step.operators for spec in operator.outputs)


def _change(event: Event) -> int:
    block, sign = (event.block, -1) if isinstance(event, Free) else (event, 1)
    return sign * block.size if isinstance(block, Block) and block not in tape.unused else 0


def _growth(step: Step) -> int:
    return sum(map(_change, tape.events[step.before.position : step.marks[-1].position]))


def _representatives(steps: list[Step]) -> list[tuple[Step, float]]:
    """The two nearest to the mean, weighted to give it, and the largest."""
    extents = {id(step): _extent(step) for step in steps}
    typical = sorted(
        (step for step in reversed(steps) if step.is_typical), key=lambda step: extents[id(step)]
    )
    mean = sum(extents[id(step)] for step in typical) / len(typical)
    high = next((step for step in typical if extents[id(step)] >= mean), typical[-1])
    low = max((step for step in typical if extents[id(step)] <= mean), key=lambda step: extents[id(step)])
    span = extents[id(high)] - extents[id(low)]
    if span <= mean / 1000:
        chosen = [(high, 1.0)]
    else:
        share = round((mean - extents[id(low)]) / span, 4)
        chosen = [(low, round(1 - share, 4)), (high, share)]
    largest = max(steps, key=lambda step: extents[id(step)])
    return chosen if extents[id(largest)] <= 1.001 * extents[id(high)] else [*chosen, (largest, 0.0)]


def _optimizer(watcher: Watcher) -> str | None:
    optimizer = watcher.optimizers.get(watcher.marks[-1].updater) or next(
        iter(watcher.optimizers.values()), None
    )
    name = type(optimizer).__name__.lower().removeprefix("paged").removeprefix("fused")
    if name.startswith("adam") and getattr(getattr(optimizer, "args", None), "optim_bits", 32) == 8:
        return "adamw-8bit"
    if optimizer and name == "sgd" and optimizer.param_groups[0].get("momentum"):
        return "momentum"
    return name if name in _OPTIMIZERS else None


def _batches(steps: list[Step]) -> dict[str, Any]:
    step, watch = steps[-1], training_loader(steps[-1])
    samples = [mark.sample for each in steps if each.is_typical for mark in each.marks if mark.sample]
    updaters = len({mark.updater for mark in step.marks})
    facts: dict[str, Any] = {
        "batch_size": max((shape[0] for _, shape in samples), default=1),
        "grad_accum": max(1, (step.marks[-1].backwards - step.before.backwards) if updaters == 1 else 1),
    }
    if watch:
        counts = collections.Counter(each.fetched[watch] for each in steps if each.fetched[watch])
        facts.update(batch_size=watch.samples or facts["batch_size"], grad_accum=counts.most_common(1)[0][0])
        if watch.batch_s is None:
            watch.survey(search=False)
        facts["loader"] = {
            "batch_s": watch.batch_s and float(f"{watch.batch_s:.2g}"),
            "workers": watch.loader.num_workers,
            "searched": watch.searched if len(watch.sizes) > 1 else 0,
        }
    if samples and all(dtype in (torch.int64, torch.int32) and len(shape) == 2 for dtype, shape in samples):
        every = [mark.sample[1] for each in steps for mark in each.marks if mark.sample]
        facts["seq_len"] = max(shape[-1] for shape in every)
        facts["mean_seq_len"] = round(sum(shape[1] for _, shape in samples) / len(samples), 1)
    return facts


def _length(watcher: Watcher, steps: list[Step], run: dict[str, Any]) -> length.Length:
    watch, step = training_loader(steps[0]), steps[0]
    batches = watch.length() if watch else None
    looped = length.from_loops(
        [step.before.loops, *(each.marks[-1].loops for each in steps[:3])], watch is not None
    )
    candidates = [watcher.stated] if watcher.stated else [looped] if looped else watcher.lengths
    if looped and "epochs" in looped and not watcher.stated:  # a loop over epochs may break at a step
        candidates += [
            each for each in watcher.lengths if "steps" in each and "max" in each["source"].lower()
        ]
    if not watch or not batches:
        return next((each for each in candidates if "steps" in each), {})
    samples = batches * run["batch_size"] * run["devices"]
    if hasattr(watch.loader.dataset, "__len__"):  # but for the last batch's gap
        whole = len(watch.loader.dataset)
        samples = whole if 0 <= samples - whole < run["batch_size"] * run["devices"] else samples
    found = min(
        candidates or [{"source": ""}],
        key=lambda each: each.get("steps") or each.get("epochs", 1) * batches / run["grad_accum"],
    )
    return found if "steps" in found else {**found, "samples": samples}


def write(watcher: Watcher) -> dict[str, Any]:
    """One run: see `runs` in recording.h."""
    if not (steps := watcher.steps() if watcher.marks else []):
        raise Refusal(
            f"it ended after {'one' if watcher.marks else 'no'} optimizer step, and a steady step is the "
            "second or later. Give it arguments that make it train for longer"
        )
    watcher.name_weights()
    writer, weights = Writer(), watcher.weights()
    trained = [weight for weight in weights if weight.requires_grad]
    run = {
        "devices": 1,
        **tape.facts,
        **_batches(steps),
        "optimizer": _optimizer(watcher),
        "params": sum(map(elements, weights)),
        "trainable_params": sum(map(elements, trained)),
        "trainable_tensors": len(trained),
        "has_trainer": watcher.stated is not None,
        "has_cudnn_attention": torch.__version__ >= "2.9" and torch.backends.cuda.cudnn_sdp_enabled(),  # type: ignore[no-untyped-call]
        "gradient_bytes": sum(weight.numel() * weight.element_size() for weight in trained),
        "tf32_matmul": torch.backends.cuda.matmul.fp32_precision == "tf32"
        if hasattr(torch.backends.cudnn, "conv")
        else torch.backends.cuda.matmul.allow_tf32,
        "tf32_conv": torch.backends.cudnn.conv.fp32_precision == "tf32"
        if hasattr(torch.backends.cudnn, "conv")
        else torch.backends.cudnn.allow_tf32,
        "expandable_segments": any(
            "expandable_segments:True" in os.environ.get(name, "")
            for name in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
        ),
        "kept_bytes": max(0, min(map(_growth, steps))) if len(steps) > 1 else 0,
        "earlier_peak_bytes": max(
            itertools.accumulate(map(_change, tape.events[: steps[0].before.position])), default=0
        ),
        "sampled_steps": sum(step.is_typical for step in steps),
        "steps": [writer.step(step, weight) for step, weight in _representatives(steps)],
        "guesses": [[writer.sites[site], choice] for site, choice in tape.guesses],
        "notes": list(tape.notes),
    }
    run["length"] = _length(watcher, steps, run)
    return {"pytorch": torch.__version__.partition("+")[0], **run, **writer.tables()}
