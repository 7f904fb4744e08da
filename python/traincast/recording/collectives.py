"""One process stands for rank 0 of any number, with PyTorch's fake process group."""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing

from . import storage, values
from .dispatch import Layout, StandIn, as_meta, mapped, tensors_in
from .patching import Refusal, returning, wraps
from .tape import Operator, spec, tape

Function = Callable[..., Any]
_KINDS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather_ranks",
    "scatter": "scatter_ranks",
}


def _record(name: str, tensors: list[torch.Tensor], outputs: list[torch.Tensor], group: Any) -> str | None:
    letters = name.replace("_", "")
    if letters.startswith(("send", "recv", "isend", "irecv")):
        raise Refusal(
            "it sends tensors from rank to rank, as a pipeline does, so rank 0 cannot stand for the others. "
            "Forecast the model with --pipeline-parallel"
        )
    kind = next((kind for key, kind in _KINDS.items() if key in letters), None)
    if kind and any(map(storage.on_gpu, tensors)):
        ranks = dist.get_process_group_ranks(group)
        settings = (("ranks", len(ranks)), ("rank_stride", ranks[1] - ranks[0] if len(ranks) > 1 else 1))
        tape.run(Operator(kind, tuple(map(spec, tensors)), tuple(map(spec, outputs)), settings))
    return kind


def _share(outputs: list[torch.Tensor], inputs: list[torch.Tensor]) -> None:
    """Every rank is taken to hold what this one does."""
    known = len(inputs) == 1 and not storage.is_hollow(inputs[0]) and inputs[0].numel() > 0
    for output in outputs:
        if known and not storage.is_hollow(output) and output.numel() % inputs[0].numel() == 0:
            repeated = values.on_host(inputs[0]).flatten().repeat(output.numel() // inputs[0].numel())
            values.on_host(output).copy_(repeated.view(output.shape))
        elif held := storage.contents(output):
            held.known = False


def _in_place(operator: Any, args: Any, kwargs: Any) -> Any:
    """The operators behind torch.distributed's functions, which take outputs, inputs and the group."""
    place = [argument.name for argument in operator._schema.arguments].index("process_group")
    outputs, inputs = tensors_in(args[:1]), tensors_in(args[max(0, place - 1) : place])
    _record(operator._opname, inputs, outputs, dist.ProcessGroup.unbox(args[place]))
    if place > 1:
        _share(outputs, inputs)
    done: torch.futures.Future[Any] = torch.futures.Future()
    done.set_result(outputs)
    work = torch._C._distributed_c10d._create_work_from_future(done).boxed()  # type: ignore[attr-defined]
    return (args[0], work) if len(operator._schema.returns) == 2 else work


def _functional(operator: Any, args: Any, kwargs: Any) -> Any:
    """The operators of DTensor, which return new tensors and name their group last."""
    name = operator._opname
    if name in ("wait_tensor", "_wrap_tensor_autograd"):
        return args[0]
    group = (
        args[-1]
        if isinstance(args[-1], dist.ProcessGroup)
        else dist.distributed_c10d._resolve_process_group(args[-1])  # type: ignore[attr-defined]
    )
    inputs = tensors_in(args[:1])
    result = args[0]
    if not name.endswith("_"):
        context = tape.context() if storage.on_gpu(inputs[0]) else None
        result = mapped(lambda t: Layout(t).make(context), operator(*mapped(as_meta, args), **kwargs))
    _record(name, inputs, tensors_in([result]), group)
    return result


def install() -> None:
    if not dist.is_available():
        return
    from torch.testing._internal.distributed.fake_pg import FakeStore

    StandIn.handlers.update(c10d=_in_place, _c10d_functional=_functional, _dtensor=_functional)

    def start(init: Function, backend: Any = None, *args: Any, **kwargs: Any) -> None:
        given = kwargs.get("world_size", args[2] if len(args) > 2 else -1)
        tape.facts["devices"] = size = given if given > 0 else int(os.environ.get("WORLD_SIZE", 1))
        init("fake", rank=0, world_size=size, store=FakeStore())

    def divide(new_group: Function, ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
        return new_group(ranks, group_desc=kwargs.get("group_desc"))

    for module in (dist, dist.distributed_c10d, dist.device_mesh):
        wraps(module, "init_process_group")(start)
        wraps(module, "new_group")(divide)
        module.is_nccl_available = returning(True)  # type: ignore[attr-defined]
    dist.barrier = dist.monitored_barrier = lambda *args, **kwargs: tape.wait()  # type: ignore[assignment]
    parallel: Any = torch.nn.parallel.distributed
    parallel._verify_param_shape_across_processes = returning(None)

    @wraps(parallel.DistributedDataParallel, "__init__")
    def _(init: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        self.use_side_stream_for_tensor_copies = False

    def spawn(fn: Function, args: Any = (), *rest: Any, **kwargs: Any) -> None:
        fn(0, *args)

    torch.multiprocessing.spawn = torch.multiprocessing.start_processes = spawn  # type: ignore[attr-defined]
