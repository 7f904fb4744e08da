"""Follows the forward pass through the module tree: names, repeated layers and checkpointed regions."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.utils.checkpoint
from torch import nn

from .graph import Region
from .tape import Tape

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
STAGE_SHARE = 0.75  # a module with more of its weights in inner layers is a stage, not a layer


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _layers_among(container: nn.Module) -> list[nn.Module]:
    """The children that have several matrices or kernels and siblings of their own class."""
    children = list(container.children())
    classes = Counter(map(type, children))
    composites = [
        child
        for child in children
        if (classes[type(child)] > 1 or len(children) == 1)
        and sum(parameter.dim() > 1 for parameter in child.parameters()) > 1
    ]
    designs = {child: tuple(parameter.shape for parameter in child.parameters()) for child in composites}
    repeats = Counter(designs.values())
    layers = []
    for child in composites:
        inner = find_layers(child)
        is_stage = sum(map(_size, inner)) > STAGE_SHARE * _size(child)
        if isinstance(child, CONTAINERS):
            is_layer = repeats[designs[child]] > 1 and not is_stage
        else:
            is_layer = repeats[designs[child]] > 1 or not is_stage
        layers += [child] if is_layer else inner
    return layers + [layer for child in children if child not in designs for layer in find_layers(child)]


def find_layers(module: nn.Module) -> list[nn.Module]:
    """The units that people recompute, shard and pipeline: residual blocks and transformer layers."""
    if isinstance(module, CONTAINERS):
        return _layers_among(module)
    return [layer for child in module.children() for layer in find_layers(child)]


@contextmanager
def left_as_found(root: nn.Module) -> Iterator[None]:
    """Undoes what we and the forward pass set on the modules, such as a cached tensor that has no values."""
    tables = [
        table
        for module in root.modules()
        for table in (
            vars(module),
            *(value for value in vars(module).values() if type(value) in (dict, list)),
        )
    ]
    copies = [table.copy() for table in tables]
    try:
        yield
    finally:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy) if isinstance(table, dict) else table.extend(copy)


class Follower:
    def __init__(self, root: nn.Module, tape: Tape) -> None:
        self.tape = tape
        self.paths = {module: path for path, module in root.named_modules()}
        self.layers = set(find_layers(root))
        self.visited: set[str] = set()
        self._stack: list[tuple[str, bool, Region | None]] = []

    @contextmanager
    def following(self) -> Iterator[None]:
        checkpoints: Any = torch.utils.checkpoint
        with ExitStack() as stack:
            for module in self.paths:
                if not isinstance(module, torch.jit.ScriptModule):
                    stack.enter_context(module.register_forward_pre_hook(self._enter, prepend=True))
                    stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            # Callers hold `checkpoint` itself under their own names, so what it calls is replaced.
            stack.enter_context(patch.object(checkpoints.CheckpointFunction, "apply", self._reentrant))
            stack.enter_context(
                patch.object(checkpoints, "_checkpoint_without_reentrant_generator", self._steps)
            )
            yield

    def _enter(self, module: nn.Module, _: Any) -> None:
        tape = self.tape
        self._stack.append((tape.module, tape.module_is_leaf, tape.region))
        tape.module, tape.module_is_leaf = self.paths[module], not module._modules
        self.visited.add(tape.module)
        if tape.region is None and module in self.layers:
            tape.region = Region(tape.module)

    def _leave(self, *_: Any) -> None:
        self.tape.module, self.tape.module_is_leaf, self.tape.region = self._stack.pop()

    @contextmanager
    def _checkpointed(self) -> Iterator[None]:
        outer, start = self.tape.region, len(self.tape.ops)
        region = self.tape.region = outer if outer and outer.checkpointed else Region("", checkpointed=True)
        yield
        if region is not outer:
            paths = [op.module.split(".") for op in self.tape.ops[start:]]
            shared = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
            depth = [*shared, False].index(False)
            region.name = ".".join(paths[0][:depth]) if paths else ""
        self.tape.region = outer

    def _reentrant(self, function: Callable[..., Any], _preserve: bool, *args: Any) -> Any:
        with self._checkpointed():
            return function(*args)

    def _steps(self, *_: Any, **__: Any) -> Iterator[None]:
        with self._checkpointed():
            yield
