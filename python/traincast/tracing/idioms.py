"""Code that the graph holds as one operator, because the job decides whether it runs fused: RMSNorm, rotary
positions, spelt-out activations and routed experts. They are known by the names that transformers uses."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from .graph import Weight
from .hollow import META, tensors_in
from .tape import Tape

RMS_NORM = re.compile(r"RMSNorm$|T5LayerNorm$")
Function = Callable[..., Any]


def _as_one_operator(tape: Tape, module: nn.Module, kind: str) -> Function:
    forward = module.forward

    def record(*args: Any, **kwargs: Any) -> Any:
        start, given = len(tape.ops), list(tensors_in((args, kwargs)))
        result = forward(*args, **kwargs)
        kernels = sum(op.kind not in ("view", "constant") for op in tape.ops[start:])
        if len(given) == 1 and isinstance(result, Tensor) and result.shape == given[0].shape and kernels > 1:
            name = type(module).__name__.removesuffix("Activation").lower()
            attributes = {"norm": "rms"} if kind == "norm" else {"detail": name, "kernels": kernels}
            tape.emit(kind, result, given, module.parameters(), **attributes)
        return result

    return record


def _as_rotary(tape: Tape, rotate: Function) -> Function:
    def record(*args: Any, **kwargs: Any) -> Any:
        results = rotate(*args, **kwargs)
        for x, result in zip(args, tensors_in(results), strict=False):
            if isinstance(x, Tensor) and x.shape == result.shape:
                tape.emit("rotary", result, [x])
        return results

    return record


def _as_routed_experts(tape: Tape, module: Any) -> Function:
    """Tokens are shared evenly among the experts, as the real routing is known only in a real run."""

    def record(x: Tensor, *routing: Any, **named: Any) -> Tensor:
        given = list(tensors_in((routing, named)))
        chosen = next(tensor for tensor in given if not tensor.is_floating_point())
        shares = next(tensor for tensor in given if tensor.is_floating_point())
        experts, width, visits = module.down_proj.shape[0], x.shape[-1], chosen.shape[-1]
        inner = module.down_proj.numel() // (experts * width)
        for weight in map(tape.value, module.parameters()):
            assert isinstance(weight, Weight)
            weight.active_share = visits / experts

        def add(kind: str, features: int, operands: Any, name: str = "", /, **attributes: Any) -> Tensor:
            result = torch.empty((*x.shape[:-1], visits, features), dtype=x.dtype, device=META)
            parameters = [getattr(module, name), getattr(module, f"{name}_bias", None)] if name else []
            op = tape.emit(kind, result, operands, parameters, **attributes)
            op.name = f"{tape.module}.{name or attributes.get('detail', kind)}"
            return result

        routed = add("dispatch", width, [x, chosen], experts=experts)
        both = add(
            "linear",
            2 * inner,
            [routed],
            "gate_up_proj",
            in_features=width,
            out_features=2 * inner,
            experts=experts,
        )
        gate = add("activation", inner, [add("view", inner, [both])], detail="gate")
        hidden = add(
            "elementwise", inner, [gate, add("view", inner, [both])], detail="multiply", multiplies=True
        )
        down = add(
            "linear", width, [hidden], "down_proj", in_features=inner, out_features=width, experts=experts
        )
        result = torch.empty(x.shape, dtype=x.dtype, device=META)
        tape.emit("combine", result, [down, shares], experts=experts)
        tape.note("tokens are shared evenly among the experts")
        return result

    return record


def _replacement(tape: Tape, module: nn.Module) -> Function | None:
    kind = type(module)
    if RMS_NORM.search(kind.__name__) and not module._modules:
        return _as_one_operator(tape, module, "norm")
    if kind.__module__ == "transformers.activations":
        return _as_one_operator(tape, module, "activation")
    stacks = [getattr(module, name, None) for name in ("gate_up_proj", "down_proj")]
    if kind.__name__.endswith("Experts") and all(
        isinstance(stack, Tensor) and stack.dim() == 3 for stack in stacks
    ):
        return _as_routed_experts(tape, module)
    return None


@contextmanager
def recognising(root: nn.Module, tape: Tape) -> Iterator[None]:
    with ExitStack() as stack:
        for module in root.modules():
            if forward := _replacement(tape, module):
                stack.enter_context(patch.object(module, "forward", forward))
        for source in {sys.modules.get(type(module).__module__) for module in root.modules()}:
            if rotate := getattr(source, "apply_rotary_pos_emb", None):
                stack.enter_context(patch.object(source, "apply_rotary_pos_emb", _as_rotary(tape, rotate)))
        yield
