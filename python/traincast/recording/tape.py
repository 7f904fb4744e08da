"""The events on the stand-in GPU in their order, and the lines of code behind them."""

import os
import sys
import sysconfig
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

import torch

Line = tuple[str, int]
Site = tuple[Line | None, Line | None]  # the user's innermost line, and a library's below it
Spec = tuple[Any, ...]  # a tensor's type, then its sizes

_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_PLUMBING = (_OURS + os.sep, os.path.dirname(torch.__file__) + os.sep, "<frozen")
_STANDARD = sysconfig.get_path("stdlib") + os.sep
USER, LIBRARY, PLUMBING = range(3)


class _Owners(dict[str, int]):
    def __missing__(self, file: str) -> int:
        installed = "site-packages" in file or "dist-packages" in file or "transformers_modules" in file
        plumbing = file.startswith(_PLUMBING) or (file.startswith(_STANDARD) and not installed)
        generated = file == "<string>"  # a dataclass's methods
        self[file] = PLUMBING if plumbing or generated else LIBRARY if installed else USER
        return self[file]


owners = _Owners()


def current_site() -> Site:
    library = None
    frame: FrameType | None = sys._getframe(1)
    while frame:
        owner = owners[frame.f_code.co_filename]
        if owner == USER:
            return (frame.f_code.co_filename, frame.f_lineno), library
        if owner == LIBRARY and not library:
            library = (frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None, library


class Operator(NamedTuple):
    name: str
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    settings: tuple[tuple[str, Any], ...] = ()


class Context(NamedTuple):
    site: Site
    phase: str  # forward, recompute, backward or optimizer
    compiled: bool


class Run(NamedTuple):
    operator: Operator
    context: Context


@dataclass(eq=False, slots=True)
class Block:
    """One allocation. Its role is known only later, when it turns up in a model or an optimizer."""

    size: int
    site: Site
    role: str


class Free(NamedTuple):
    block: Block


Event = Run | Block | Free


class Tape:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.guesses: dict[tuple[Site, str], None] = {}
        self.notes: dict[str, None] = {}
        self.facts: dict[str, Any] = {}
        self.compiling = 0
        self.updating = 0
        self.modules = 0  # that are running, one within another
        self.differentiable = False  # the backward pass that is running has create_graph
        self.overwritten: tuple[Block, int] | None = None
        self.unused: set[Block] = set()  # the caller's tensors that a recorded function has not touched
        self._origins: dict[int, Context] = {}  # of autograd's nodes, by their sequence numbers

    def context(self) -> Context:
        """Within a backward pass, a forward one is known by its modules or by the graph that it builds."""
        node = torch._C._current_autograd_node()
        origin = self._origins.get(node._sequence_nr()) if node is not None else None
        builds = torch.is_grad_enabled() and not self.differentiable
        if node is not None and not (self.modules or builds or self.updating):
            context = Context(
                origin.site if origin else current_site(), "backward", bool(origin and origin.compiled)
            )
        else:
            phase = "optimizer" if self.updating else "forward" if node is None else "recompute"
            context = Context(current_site(), phase, self.compiling > 0 or bool(origin and origin.compiled))
        self._origins.setdefault(torch.autograd._get_sequence_nr() - 1, context)  # type: ignore[attr-defined]
        return context

    def run(self, operator: Operator, context: Context | None = None) -> None:
        self.overwritten = None
        self.events.append(Run(operator, context or self.context()))

    def allocate(self, size: int, context: Context) -> Block:
        block = Block(size, context.site, "activations" if context.phase != "optimizer" else "update")
        self.events.append(block)
        return block

    def free(self, block: Block) -> None:
        if self.overwritten and self.overwritten[0] is block:
            self.events.insert(self.overwritten[1], Free(block))
            self.overwritten = None
        else:
            self.events.append(Free(block))

    def wait(self) -> None:
        self.run(Operator("wait", (), ()))

    def guess(self, choice: str) -> None:
        """A value that the stand-in made up chose a `choice`: a branch or a shape."""
        self.guesses[current_site(), choice] = None

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None


tape = Tape()


def spec(tensor: torch.Tensor) -> Spec:
    return (tensor.dtype, *tensor.shape)
