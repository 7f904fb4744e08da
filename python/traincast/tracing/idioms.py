"""Code that the graph holds as one operator, because the job decides whether it runs fused: RMSNorm, rotary
positions, spelt-out activations and routed experts. They are known by the names that transformers uses."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from . import detectors, fused
from .graph import Op, Weight, ancestors
from .hollow import META, tensors_in
from .tape import Tape

RMS_NORM = re.compile(r"RMSNorm$|T5LayerNorm$")
GATED_NORM = re.compile(r"RMSNormGated$")
ROTATIONS = [f"apply_rotary_pos_emb{ending}" for ending in ("", "_vision", "_interleave")]
DIFFUSERS_ROTATIONS = ["apply_rotary_emb", "apply_rotary_emb_qwen"]
Function = Callable[..., Any]


def _as_one_operator(tape: Tape, module: nn.Module, kind: str, norm: str = "rms") -> Function:
    forward = module.forward

    def record(*args: Any, **kwargs: Any) -> Any:
        start, given = len(tape.ops), list(tensors_in((args, kwargs)))
        result = forward(*args, **kwargs)
        kernels = sum(op.kind not in ("view", "constant") for op in tape.ops[start:])
        if len(given) == 1 and isinstance(result, Tensor) and result.shape == given[0].shape and kernels > 1:
            name = type(module).__name__.removesuffix("Activation").lower()
            attributes = {"norm": norm} if kind == "norm" else {"detail": name, "kernels": kernels}
            tape.emit(kind, result, given, module.parameters(), **attributes)
        return result

    return record


def _as_gated_norm(tape: Tape, module: nn.Module) -> Function:
    def record(hidden_states: Tensor, gate: Tensor | None = None) -> Tensor:
        scan, gating = tape.value(hidden_states), tape.value(gate)
        if isinstance(scan, Op) and scan.kind == "chunk_scan" and gating in tape.ops[: tape.ops.index(scan)]:
            scan.inputs.append(gating)
            scan.weights += tape.weights_of(*module.parameters())[0]
            return hidden_states  # Mamba 2's kernel holds its gate and its norm
        x = hidden_states if gate is None else hidden_states * nn.functional.silu(gate)
        tape.emit("norm", result := torch.empty_like(x), [x], module.parameters(), norm="rms")
        return result

    return record


def _as_rotary(tape: Tape, rotate: Function) -> Function:
    def record(*args: Any, **kwargs: Any) -> Any:
        results = rotate(*args, **kwargs)
        for x, result in zip(args, tensors_in(results), strict=False):
            if isinstance(x, Tensor) and x.shape == result.shape and tape.value(x):
                tape.emit("rotary", result, [x])
        return results

    return record


def _gate_kernels(tape: Tape, module: Any, both: Tensor) -> int:
    """Those before the product of the two halves, where the family spells its gate out; else 0."""
    if not (hasattr(module, "gate_up_proj") and hasattr(module, "_apply_gate")):
        return 0
    start, result = len(tape.ops), tape.operand(module._apply_gate(both))
    ran = ancestors([result], set(tape.ops[start:]).__contains__).intersection(tape.ops[start:])
    kernels: int = (
        sum(op.attributes.get("kernels", 1) for op in ran if op.kind in ("activation", "elementwise")) - 1
    )
    return kernels if kernels > 1 else 0


def _as_routed_experts(tape: Tape, module: Any) -> Function:
    """Tokens are shared evenly among the experts, as the real routing is known only in a real run."""
    forward, gated = module.forward, hasattr(module, "gate_up_proj")

    def record(*args: Any, **kwargs: Any) -> Any:
        x, *given = tensors_in((args, kwargs))
        chosen = next((tensor for tensor in given if not tensor.is_floating_point()), None)
        shares = next((tensor for tensor in given if tensor.is_floating_point()), None)
        if chosen is None or shares is None:  # every expert is run on every token
            return forward(*args, **kwargs)
        experts, width, visits = module.down_proj.shape[0], x.shape[-1], chosen.shape[-1]
        inner = module.down_proj.numel() // (experts * width)
        for weight in map(tape.value, module.parameters(recurse=False)):
            assert isinstance(weight, Weight)
            weight.active_share = min(1, visits / experts)

        def add(kind: str, features: int, operands: Any, name: str = "", /, **attributes: Any) -> Tensor:
            result = torch.empty((*x.shape[:-1], visits, features), dtype=x.dtype, device=META)
            parameters = [getattr(module, name), getattr(module, f"{name}_bias", None)] if name else []
            op = tape.emit(kind, result, operands, parameters, **attributes)
            op.name = f"{tape.module}.{name or attributes.get('detail', kind)}"
            return result

        routed = add("dispatch", width, [x, chosen], experts=experts)
        name, widened = ("gate_up_proj", 2 * inner) if gated else ("up_proj", inner)
        up = add("linear", widened, [routed], name, in_features=width, out_features=widened, experts=experts)
        hidden = add(
            "activation",
            inner,
            [add("view", inner, [up])],
            detail="gate",
            kernels=_gate_kernels(tape, module, up),
        )
        if gated:
            hidden = add(
                "elementwise", inner, [hidden, add("view", inner, [up])], detail="multiply", multiplies=True
            )
        down = add(
            "linear", width, [hidden], "down_proj", in_features=inner, out_features=width, experts=experts
        )
        result = torch.empty(x.shape, dtype=x.dtype, device=META)
        tape.emit("combine", result, [down, shares], experts=experts)
        tape.note(("tokens are shared evenly among the experts", "detail"))
        return result

    return record


def _replacement(tape: Tape, module: nn.Module) -> Function | None:
    kind = type(module)
    if RMS_NORM.search(kind.__name__) and not module._modules:
        return _as_one_operator(tape, module, "norm")
    if kind.__module__ == "transformers.activations":
        return _as_one_operator(tape, module, "activation")
    stacks = {name for name, stack in module.named_parameters(recurse=False) if stack.dim() == 3}
    if stacks in ({"gate_up_proj", "down_proj"}, {"up_proj", "down_proj"}):
        return _as_routed_experts(tape, module)
    if detectors.is_detector(module):
        return detectors.training_pass(tape, module)
    if not kind.__module__.startswith("transformers"):
        return None
    if GATED_NORM.search(kind.__name__) and not module._modules:
        return _as_gated_norm(tape, module)
    if kind.__name__.endswith("LayerNorm") and not module._modules and not isinstance(module, nn.LayerNorm):
        return _as_one_operator(tape, module, "norm", "layer")
    return fused.as_indexer(tape, module) if kind.__name__.endswith("Indexer") else None


@contextmanager
def recognising(root: nn.Module, tape: Tape) -> Iterator[None]:
    with ExitStack() as stack:
        for module in root.modules():
            if forward := _replacement(tape, module):
                stack.enter_context(patch.object(module, "forward", forward))
            if type(module).__name__ == "RecurrentGemmaRglru":
                stack.enter_context(patch.object(module, "_rnn_scan", partial(fused.gated_recurrence, tape)))
        names = {type(module).__module__ for module in root.modules()} & sys.modules.keys()
        for source in map(sys.modules.__getitem__, names):
            for name in DIFFUSERS_ROTATIONS if source.__name__.startswith("diffusers.") else ROTATIONS:
                if rotate := getattr(source, name, None):
                    stack.enter_context(patch.object(source, name, _as_rotary(tape, rotate)))
        stack.enter_context(
            fused.standing_in([sys.modules[name] for name in names if name.startswith("transformers.")], tape)
        )
        yield
