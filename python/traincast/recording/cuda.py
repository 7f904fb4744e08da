"""torch.cuda for the stand-in, and all that is installed with it."""

import collections
import contextlib
import functools
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo  # it keeps lists of the functions that are replaced below
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode

from . import kernels, tensors
from .dispatch import StandIn, mapped
from .patching import returning, wraps
from .storage import CUDA
from .tape import PLUMBING, USER, owners, tape

Function = Callable[..., Any]
CAPABILITY, MEMORY_BYTES = (8, 0), 80 << 30  # an A100's, which has bf16 and FlashAttention


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    record = wait = returning(None)
    query = returning(True)
    elapsed_time = returning(1.0)

    def synchronize(self) -> None:
        if owners[sys._getframe(1).f_code.co_filename] != PLUMBING:  # FSDP waits for an older layer only
            tape.wait()


class Stream(Event):
    device, device_index, cuda_stream, stream_id, priority = CUDA, 0, 0, 0, 0
    wait_stream = wait_event = __enter__ = __exit__ = returning(None)
    record_event = returning(Event())
    is_capturing = returning(False)


class Scope(contextlib.nullcontext[None]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()


def _asked(answer: Any) -> Function:
    """The user's code may choose by the GPU, and would then choose otherwise on another."""

    def ask(*args: Any, **kwargs: Any) -> Any:
        if owners[sys._getframe(1).f_code.co_filename] == USER:
            tape.guess("gpu")
        return answer

    return ask


class Node:
    devices = 1


def _patch_cuda() -> None:
    properties = types.SimpleNamespace(
        name="NVIDIA A100-SXM4-80GB",
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        total_memory=MEMORY_BYTES,
        multi_processor_count=108,
        memory_clock_rate=1593000,
        memory_bus_width=5120,
        clock_rate=1410000,
        L2_cache_size=40 << 20,
        warp_size=32,
        max_threads_per_multi_processor=2048,
        is_integrated=False,
        uuid="0",
    )
    nothing = """_lazy_init init _lazy_call set_device set_stream empty_cache ipc_collect manual_seed
        manual_seed_all seed seed_all set_rng_state set_rng_state_all reset_peak_memory_stats
        reset_max_memory_allocated reset_max_memory_cached reset_accumulated_memory_stats
        set_per_process_memory_fraction"""
    zero = """current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved
        utilization _exchange_device _maybe_exchange_device current_device_index"""
    state = torch.zeros(16, dtype=torch.uint8)
    answers: dict[str, Any] = {
        **dict.fromkeys(nothing.split(), returning(None)),
        **dict.fromkeys(zero.split(), returning(0)),
        **dict.fromkeys(("is_available", "is_initialized", "is_tf32_supported"), returning(True)),
        **dict.fromkeys(("current_stream", "default_stream"), returning(Stream())),
        **dict.fromkeys(("device", "device_of", "stream", "StreamContext", "device_index"), Scope),
        "is_current_stream_capturing": returning(False),
        "device_count": lambda: Node.devices,
        "is_bf16_supported": _asked(True),
        "get_device_capability": _asked(CAPABILITY),
        "get_device_properties": _asked(properties),
        "get_device_name": returning(properties.name),
        "mem_get_info": _asked((MEMORY_BYTES, MEMORY_BYTES)),
        "memory_stats": lambda *args, **kwargs: collections.defaultdict(int),
        "memory_summary": returning(""),
        "get_rng_state": returning(state),
        "get_rng_state_all": returning([state]),
        "synchronize": lambda *args, **kwargs: tape.wait(),
        "current_accelerator": returning(torch.device("cuda")),
        "set_device_index": returning(None),
        "Stream": Stream,
        "Event": Event,
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.accelerator):
        for name in answers.keys() & vars(module).keys():
            setattr(module, name, answers[name])
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, returning(None))
    torch.Stream, torch.Event = Stream, Event  # type: ignore[misc,assignment]
    torch._C._get_accelerator = answers["current_accelerator"]
    torch._C._cuda_clearCublasWorkspaces = torch._C._cuda_getCurrentRawStream = returning(0)
    torch.backends.cuda.is_built = returning(True)
    torch.backends.cudnn.is_acceptable = returning(False)
    torch.backends.cudnn.version = returning(None)

    @wraps(torch.nn.DataParallel, "forward")
    def _(forward: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        if Node.devices > 1:
            tape.note("nn.DataParallel is forecast as DDP, with the whole batch on each GPU.")
        return self.module(*mapped(torch.Tensor.cuda, args), **mapped(torch.Tensor.cuda, kwargs))


def _compiled(function: Function) -> Function:
    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        tape.compiling += 1
        try:
            return function(*args, **kwargs)
        finally:
            tape.compiling -= 1

    return run


class Compiled(torch._dynamo.OptimizedModule):
    """Trainers know this class, and look for the model in its _orig_mod."""

    def _initialize(self) -> None:
        self.forward = _compiled(self._orig_mod.__call__)


def _compile(model: Any = None, **options: Any) -> Any:
    if model is None:
        return functools.partial(_compile, **options)
    if options.get("mode") in ("reduce-overhead", "max-autotune"):
        tape.facts["cuda_graphs"] = True
    if options.get("disable"):
        return model
    return Compiled(model, None) if isinstance(model, torch.nn.Module) else _compiled(model)  # type: ignore[arg-type]


def enter_thread() -> None:
    kernels.enter_thread()
    StandIn().__enter__()  # type: ignore[no-untyped-call]


def leave_thread() -> None:
    """For the host's own work, such as a loader's."""
    if isinstance(_get_current_dispatch_mode(), StandIn):
        _pop_mode()


def install() -> None:
    _patch_cuda()
    kernels.install()
    tensors.install()
    torch.compile = _compile
    torch.jit.script = lambda code, *args, **kwargs: code  # type: ignore[assignment]
    torch.set_num_threads(1)

    @wraps(threading.Thread, "_bootstrap_inner")
    def _(run: Function, self: threading.Thread) -> None:
        enter_thread()
        try:
            run(self)
        finally:
            leave_thread()

    os.register_at_fork(after_in_child=leave_thread)
    enter_thread()
