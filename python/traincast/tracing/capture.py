"""Runs a module's forward pass on shapes alone, and returns its graph."""

import contextlib
import copy
import dataclasses
import inspect
import math
import os
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from traincast._errors import InputError

from . import passes
from .detectors import is_detector
from .graph import PRODUCTS, Graph, Op, Weight
from .hollow import META, DataDependence, Hollow, map_tensors, tensors_in
from .idioms import recognising
from .recorder import Recorder
from .rules import WantsIds
from .structure import Follower, left_as_found
from .tape import Batch, Cell, Tape

PRIMES = (101, 103, 107, 109, 131, 137, 139)
ONE_SAMPLE = Batch(1, 0, False)
TARGETS = ("targets", "target", "labels", "label", "y")


@dataclasses.dataclass
class Example:
    """A forward pass's arguments. One that is `made_up` came from a shape, with a batch of one in front."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    made_up: bool = False
    whole: bool = False  # it is one sample, however its tensors are laid out
    routes_evenly: bool = False

    @staticmethod
    def of(inputs: Any) -> "Example":
        if isinstance(inputs, Mapping):
            example = Example((), dict(inputs))
        else:
            example = Example(tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {})
        if not any(tensor.dim() > 0 for tensor in example.tensors):
            raise InputError(
                "example_inputs holds no batch; give a tensor, a tuple of arguments or a dict of them"
            )
        return example

    @staticmethod
    def of_shape(shape: Sequence[int], dtype: torch.dtype) -> "Example":
        sample = (
            torch.empty((), dtype=dtype, device=META)
            if dtype.is_floating_point
            else torch.ones((), dtype=dtype)
        )
        return Example((sample.expand(1, *shape),), {}, made_up=True)

    @property
    def tensors(self) -> list[Tensor]:
        return list(tensors_in((self.args, self.kwargs)))

    def batch_size(self, axis: int) -> int:
        axis = 0 if self.made_up else axis
        return next((tensor.shape[axis] for tensor in self.tensors if tensor.dim() > axis), 1)

    def resized(self, batch: Batch) -> tuple[Any, Any]:
        """Integer inputs keep their values, which mask code reads; the rest become shapes."""
        axis, size = 0 if self.made_up else batch.axis, self.batch_size(batch.axis)

        def resize(tensor: Tensor) -> Tensor:
            if not self.whole and tensor.dim() > axis and tensor.shape[axis] == size:
                sizes = [batch.size if at == axis else -1 for at in range(tensor.dim())]
                tensor = (
                    tensor.narrow(axis, 0, 1).expand(sizes).movedim(axis, min(batch.axis, tensor.dim() - 1))
                )
            if tensor.is_meta or tensor.is_floating_point() or tensor.is_complex():
                return torch.empty(tensor.shape, dtype=tensor.dtype, device=META)
            return tensor.cpu().contiguous()

        return map_tensors(resize, self.args), map_tensors(resize, self.kwargs)


def _outputs(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Mapping):
        # Hidden states and caches beside the logits take no part in the loss.
        value = value["logits"] if "logits" in value and hasattr(value, "to_tuple") else list(value.values())
    elif dataclasses.is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _outputs(item)


def _declare_weights(module: nn.Module, recorder: Recorder) -> list[Weight]:
    weights = []
    linear = {id(part._parameters.get("weight")) for part in module.modules() if isinstance(part, nn.Linear)}
    for name, parameter in module.named_parameters():
        if parameter.numel() > 0:
            weights.append(Weight(name, tuple(parameter.shape), frozen=not parameter.requires_grad))
            weights[-1].is_linear = id(parameter) in linear
            recorder.tape.share(parameter, Cell(weights[-1]))
            recorder.forget(parameter)
    return weights


def _idle_autocast(self: Any, *_: Any, _start: Any = torch.autocast.__init__, **__: Any) -> None:
    """The job sets the precision, and autocast knows no meta device."""
    _start(self, "cpu", enabled=False)


def _run(module: nn.Module, example: Example, batch: Batch, training: bool) -> tuple[Graph, Tape, set[str]]:
    tape = Tape(batch)
    tape.routes_evenly = example.routes_evenly
    recorder, follower = Recorder(tape), Follower(module, tape)
    weights = _declare_weights(module, recorder)
    args, kwargs = example.resized(batch)
    for name, value in (*(("input", arg) for arg in args), *kwargs.items()):
        for tensor in tensors_in(value):
            if tensor.numel() > 0 and tape.batch_axis(tensor, True) is not None:
                shape = tape.sample_shape(tensor, True)
                op = tape.append("input", shape, [], [], True, integer=not tensor.is_floating_point())
                op.name = name
                tape.share(tensor, Cell(op))
    with contextlib.ExitStack() as stack:
        for context in (
            left_as_found(module),
            recognising(module, tape),
            follower.following(),
            warnings.catch_warnings(),
        ):
            stack.enter_context(context)
        warnings.simplefilter("ignore")
        stack.enter_context(patch.object(torch.autocast, "__init__", _idle_autocast))
        stack.enter_context(patch.object(torch.distributions.Distribution, "_validate_args", False))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        if module.training != training:  # a model in training keeps the parts that its owner set to eval
            module.train(training)
        with recorder.recording():
            result = module(*args, **kwargs)
    values = [*tape.scored, *map(tape.value, _outputs(result))]
    outputs = [op for op in dict.fromkeys(values) if isinstance(op, Op) and not op.attributes.get("integer")]
    if not outputs:
        raise InputError(
            "the model returns no floating-point tensor that depends on its input or its weights"
        )
    outputs.sort(key=lambda op: not op.batched)
    graph = Graph(tape.ops, weights, outputs, tape.notes)
    passes.prune(graph)
    return graph, tape, follower.visited


def _run_on_prime(module: nn.Module, example: Example) -> tuple[Graph, Tape]:
    sizes = {size for tensor in (*module.buffers(), *example.tensors) for size in tensor.shape if size}
    sizes |= {size for parameter in module.parameters() for size in parameter.shape if size}
    prime = min(PRIMES, key=lambda prime: sum(size % prime == 0 for size in sizes))
    graph, tape, _ = _run(module, example, Batch(prime, 0, True), training=True)
    if tape.mixes_samples and example.tensors[0].dim() > 1:
        try:
            turned, turned_tape, _ = _run(module, example, Batch(prime, 1, True), training=True)
            if not turned_tape.mixes_samples:
                turned_tape.note("the model takes steps first and the batch second (batch_first=False)")
                return turned, turned_tape
        except Exception:  # the first reading stands
            pass
    if tape.mixes_samples:
        tape.note(
            f"the model compares samples with each other; that part is counted for a batch of {prime}, "
            "and grows with the square of the batch, so a much larger one is slower than forecast and may "
            "not fit even if it is said to"
        )
    return graph, tape


def _run_on_any_batch(module: nn.Module, example: Example) -> tuple[Graph, Tape]:
    """Falls back on the example's own batch for code that fixes the batch's size or loops over it."""
    failure = None
    try:
        graph, tape = _run_on_prime(module, example)
        if not any(op.kind in PRODUCTS and op.from_data and not op.batched for op in graph.ops):
            return graph, tape
    except (InputError, WantsIds):
        raise
    except Exception as error:
        failure = error
    for size in sorted({1, example.batch_size(0)}):
        try:
            graph, tape, _ = _run(module, example, Batch(size, 0, False), training=True)
        except Exception as error:
            failure = failure or error
            continue
        tape.note(f"the model fixes or splits its batch, so it was traced with a batch of {size} and scaled")
        return graph, tape
    assert failure is not None
    raise failure


def place_of(error: BaseException) -> str:
    """The line of the user's code, else of a library's, that PyTorch was running for."""
    ours = (
        os.path.dirname(torch.__file__),
        os.path.dirname(os.path.dirname(__file__)),
        "<frozen",
        contextlib.__file__,
    )
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)
    ]
    libraries = sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")
    frames = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames
    if not frames:
        return ""
    return f" at {frames[-1].filename}:{frames[-1].lineno}" + (
        f" (`{frames[-1].line}`)" if frames[-1].line else ""
    )


def _reads_values(error: Exception) -> bool:
    signs = ("meta tensor", "unallocated storage", "meta device type tensor")
    return isinstance(error, DataDependence) or any(words in str(error) for words in signs)


def _explain(error: Exception, example: Example) -> InputError:
    if _reads_values(error):
        return InputError(
            f"the model's control flow or shapes depend on its data{place_of(error)}, which a trace cannot "
            "follow; pass a module that always takes the usual branch, or time the real run with "
            "`traincast pilot`"
        )
    shapes = ", ".join(str(list(tensor.shape[example.made_up :])) for tensor in example.tensors)
    cause = (
        "an embedding needs integer ids" if isinstance(error, WantsIds) else str(error).strip().split("\n")[0]
    )
    return InputError(
        f"the model failed on the input {shapes}{place_of(error)}: {type(error).__name__}: {cause}; "
        f"check `input`, or give example inputs (needed if the code fixes its batch; {PRIMES[0]} was tried)"
    )


def _unwrap(module: nn.Module) -> nn.Module:
    while (
        isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
        or "_orig_mod" in module._modules
    ):
        module = next(module.children())
    return module


def _with_sizes(module: nn.Module, example: Example) -> nn.Module:
    """A lazy module learns its sizes from its first call, which a copy of it gets."""
    tensors = [*module.parameters(), *module.buffers()]
    lazy: list[Any] = list(filter(nn.parameter.is_lazy, tensors))
    if not lazy:
        return module
    shared = {id(tensor): tensor for tensor in tensors}
    shared |= {id(tensor): tensor.__class__(tensor.requires_grad, META) for tensor in lazy}
    sized = copy.deepcopy(module, shared)
    args, kwargs = example.resized(Batch(example.batch_size(0), 0, False))
    with Hollow(), torch.no_grad():
        sized.eval()(*args, **kwargs)
    return sized


def _examples(module: nn.Module, shape: Sequence[int] | None, ids: bool, inputs: Any) -> list[Example]:
    if inputs is not None:
        return [Example.of(inputs)]
    if shape is None:
        raise InputError(
            "the model's input is unknown; give `input` (one sample's shape, such as 3,224,224), `seq_len` "
            "for token ids, or example inputs"
        )
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
    types = (
        [torch.int64]
        if ids
        else [dtype]
        if not embeds
        else [torch.int64, dtype][:: 1 if len(shape) == 1 else -1]
    )
    examples = [Example.of_shape(shape, each) for each in types]
    if len(shape) == 2 and any(isinstance(part, nn.Conv1d) for part in module.modules()):
        examples.append(
            Example.of_shape(shape[::-1], dtype)
        )  # a job gives steps first, Conv1d takes them last
    return examples


def _products(graph: Graph) -> int:
    return sum(math.prod(op.shape) for op in graph.ops if op.kind in PRODUCTS)


def _missing_targets(module: nn.Module, example: Example) -> str | None:
    """The parameter for targets, if the example leaves it out. In transformers they add only a loss."""
    if isinstance(module, torch.jit.ScriptModule) or type(module).__module__.startswith(
        ("transformers.", "peft.")
    ):
        return None
    names = list(inspect.signature(module.forward).parameters)[len(example.args) :]
    return next((name for name in names if name in TARGETS and name not in example.kwargs), None)


def _run_as_in_training(module: nn.Module, example: Example) -> tuple[Graph, Tape, Example]:
    """Without targets a model may do less, as nanoGPT projects one position. Training is the larger."""
    name, first = _missing_targets(module, example), example.tensors[0]
    shapes = dict.fromkeys([first.shape[: 1 if first.is_floating_point() else None], first.shape[:1]])
    given = [{name: torch.ones(shape, dtype=torch.long)} for shape in shapes] if name else []
    runs, failures = [], []
    for targets in [{}, *given]:
        each = dataclasses.replace(example, kwargs=example.kwargs | targets)
        try:
            runs.append((*_run_on_any_batch(module, each), each))
        except Exception as error:
            failures.append(error)
        if len(runs) == 2:
            break
    if not runs:
        raise failures[0]
    if name and name not in runs[-1][2].kwargs:
        raise InputError(
            f"the model's training pass takes `{name}`, which could not be made up{place_of(failures[0])}; "
            f"give example inputs that hold it, or None for it if training does without"
        )
    return max(runs, key=lambda run: _products(run[0]))


def _finish(graph: Graph) -> Graph:
    passes.note_idle_weights(graph)
    passes.mark_splits(graph)
    passes.mark_head(graph)
    passes.mark_fp32_softmax(graph)
    return graph


def _run_sample(module: nn.Module, example: Example) -> Graph:
    try:
        return _run(module, example, ONE_SAMPLE, training=True)[0]
    except Exception as error:
        if not _reads_values(error):
            raise
    # Code that loops over its experts asks which tokens each one got.
    graph, tape, _ = _run(module, dataclasses.replace(example, routes_evenly=True), ONE_SAMPLE, training=True)
    passes.share_experts(graph, tape.routed_share)
    return graph


def capture_sample(module: nn.Module, keywords: dict[str, Any]) -> Graph:
    """For a batch of one, in which all that comes from the data belongs to that sample."""
    try:
        return _finish(_run_sample(module, Example((), keywords, whole=True)))
    except Exception as error:
        cause = "it depends on its data" if _reads_values(error) else str(error).strip().split("\n")[0][:200]
        raise InputError(f"{type(error).__name__}{place_of(error)}: {cause}") from error


def _capture_detector(module: nn.Module, shape: Sequence[int] | None, inputs: Any) -> Graph:
    image = Example.of(inputs).tensors[0].shape[-3:] if inputs is not None else shape
    if not image or len(image) != 3:
        raise InputError("a detector needs `input` as channels, height and width, such as 3,800,800")
    return capture_sample(module, {"image": torch.empty(1, *image, device=META)})


def capture(
    module: nn.Module, shape: Sequence[int] | None = None, ids: bool = False, inputs: Any = None
) -> Graph:
    """`shape` is one sample's, of token ids if `ids` is set or the model shows it. `inputs` outranks it."""
    module = _unwrap(module)
    if is_detector(module):
        return _capture_detector(module, shape, inputs)
    failures = []
    for example in _examples(module, shape, ids, inputs):
        try:
            sized = _with_sizes(module, example)
            graph, tape, used = _run_as_in_training(sized, example)
            if len(graph.outputs) > 1:
                passes.mark_training_only(graph, _evaluated_modules(sized, used, tape.batch, graph))
        except Exception as error:
            explained = isinstance(error, InputError) and not isinstance(error, DataDependence)
            failures.append((error if explained else _explain(error, example), None if explained else error))
            continue
        return _finish(graph)
    raise failures[0][0] from failures[0][1]


def _evaluated_modules(module: nn.Module, example: Example, batch: Batch, graph: Graph) -> set[str]:
    try:
        return _run(module, example, batch, training=False)[2]
    except (
        Exception
    ):  # evaluation may decode or filter by value; then nothing is known to be training's alone
        return {op.module for op in graph.ops}
