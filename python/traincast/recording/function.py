"""Records a function that runs one step, in a confined copy of the calling process."""

import contextlib
import gc
import os
import warnings
from collections.abc import Callable
from typing import Any

from .._errors import InputError
from . import runner, supervisor

LIMIT_S = 600


def _move_everything() -> list[Any]:
    """The function's tensors cannot be told from the caller's others, so all go to the stand-in."""
    import torch

    from . import storage
    from .tape import tape

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tensors = [each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter)]
    seeds = set(map(id, storage.SEEDS.values()))
    tensors = [tensor for tensor in tensors if id(tensor) not in seeds and tensor.layout is torch.strided]
    context = tape.context()
    for tensor in tensors:
        if not tensor.is_leaf:
            continue
        tensor.grad = None
        is_on_host = torch._C.TensorBase.device.__get__(tensor) == storage.HOST
        if is_on_host and not isinstance(tensor, torch.nn.Parameter):
            tensor.data = tensor.detach().cuda()
        elif is_on_host:
            tensor.data = storage.hollow(tensor.shape, tensor.dtype, context)
        else:  # on meta, or on a real GPU that this copy of the process cannot reach
            moved = storage.hollow(tensor.shape, tensor.dtype, context).requires_grad_(tensor.requires_grad)
            torch._C._swap_tensor_impl(tensor, moved)
    return tensors


def _run(step: Callable[[], Any], watcher: Any) -> None:
    import torch

    from . import storage
    from .tape import tape

    watcher.manual = True
    moved = _move_everything()
    tape.unused = {held.block for held in map(storage.contents, moved) if held and held.block}
    torch.set_default_device(storage.CUDA)
    while True:
        step()
        watcher.mark(0)


def record_function(step: Callable[[], Any]) -> dict[str, Any]:
    """A model that `estimate` and `plan` take. The caller's own model and optimizer stay as they are."""
    name = getattr(step, "__name__", "step")
    with contextlib.ExitStack() as stack:
        child = supervisor.Child(stack)
        if (process := os.fork()) == 0:
            try:
                os.setsid()
                for stream in (1, 2):
                    os.dup2(child.output.fileno(), stream)
                confined = runner.confine(child.scratch, [], child.theirs)
                runner.record(child.answer.fileno(), confined, lambda watcher: _run(step, watcher))
            finally:
                os._exit(1)
        stack.callback(os.waitpid, process, 0)
        stack.callback(supervisor.end_group, process)
        looking = os.WEXITED | os.WNOHANG | os.WNOWAIT
        outcome = child.outcome(lambda: os.waitid(os.P_PID, process, looking) is not None, LIMIT_S)
    if "error" in outcome:
        raise InputError(f"{name}: {outcome['error']}\n{outcome.get('output', '')}".strip())
    return supervisor.document(name, [outcome["run"]])
