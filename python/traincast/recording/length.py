"""How long the whole run is: as its trainer states it, else its loops, else the usual names."""

import ast
import itertools
import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from .tape import USER, owners

_EPOCHS = ("num_train_epochs", "max_epochs", "num_epochs", "n_epochs", "total_epochs", "epochs", "nepochs")
_STEPS = (
    *("max_train_steps", "max_steps", "max_iters", "num_training_steps", "total_steps", "train_steps"),
    *("num_steps", "num_iters", "num_iterations", "n_steps", "iterations", "iters", "steps"),
)
_HOLDERS = ("args", "opt", "opts", "cfg", "config", "conf", "hparams", "FLAGS", "self")

Length = dict[str, Any]  # "steps" or "epochs", and "source"


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


def _user_frames() -> list[FrameType]:
    return [frame for frame in _frames() if owners[frame.f_code.co_filename] == USER]


def _is_a(value: Any, module: str) -> bool:
    return any(kind.__name__ == "Trainer" and module in kind.__module__ for kind in type(value).__mro__)


def from_trainer() -> Length | None:
    for trainer in (frame.f_locals.get("self") for frame in _frames() if "self" in frame.f_code.co_varnames):
        if trainer is not None and _is_a(trainer, "transformers"):
            if trainer.args.max_steps > 0:
                return {"steps": trainer.args.max_steps, "source": "the Trainer's max_steps"}
            return {"epochs": trainer.args.num_train_epochs, "source": "the Trainer's num_train_epochs"}
        if trainer is not None and _is_a(trainer, "lightning"):
            steps = trainer.estimated_stepping_batches
            if trainer.max_steps != steps and trainer.limit_train_batches == 1.0 and trainer.max_epochs > 0:
                return {"epochs": trainer.max_epochs, "source": "Lightning's max_epochs"}
            return {"steps": steps, "source": "Lightning's Trainer"} if 0 < steps < float("inf") else None
    return None


def _range_of(loop: ast.For, frame: FrameType) -> range | None:
    """Evaluates nothing but names, attributes and arithmetic."""
    for call in (node for node in ast.walk(loop.iter) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] in ("range", "trange"):
            if any(isinstance(node, ast.Call) for argument in call.args for node in ast.walk(argument)):
                return None
            try:
                return range(*(eval(ast.unparse(a), frame.f_globals, frame.f_locals) for a in call.args))
            except Exception:
                return None
    return None


def open_loops() -> list[tuple[range, Any, str]]:
    """The `for ... in range(...)` loops around this call, outermost first: range, position and line."""
    loops = []
    for frame in reversed(_user_frames()):
        file = frame.f_code.co_filename
        try:
            tree = ast.parse("".join(linecache.getlines(file)))
        except SyntaxError:
            continue
        for node in ast.walk(tree):
            inside = isinstance(node, ast.For) and node.lineno < frame.f_lineno <= (node.end_lineno or 0)
            if inside and isinstance(node, ast.For) and (numbers := _range_of(node, frame)):
                position = frame.f_locals.get(node.target.id) if isinstance(node.target, ast.Name) else None
                loops.append((numbers, position, f"{file.rpartition('/')[2]}:{node.lineno}"))
    return loops


def from_loops(ends: list[Any], has_loader: bool) -> Length | None:
    """From where the loops stood at the ends of some steps in a row."""
    if not ends[0] or len({tuple(line for *_, line in loops) for loops in ends}) > 1:
        return None
    outer, source = 1, f"the loop at {ends[0][0][2]}"
    for stands in zip(*ends, strict=True):
        numbers, positions = stands[0][0], [position for _, position, _ in stands]
        if all(isinstance(position, int) for position in positions):
            moves = [later - earlier for earlier, later in itertools.pairwise(positions)]
            if all(moves) and max(moves) > 0:  # it may start again, but never stands still
                return {"steps": max(1, outer * len(numbers) * numbers.step // max(moves)), "source": source}
        outer *= len(numbers)
    return {"epochs": outer, "source": source} if has_loader else None


def from_names() -> list[Length]:
    flags = re.findall(r"(?:^|\s)-*([A-Za-z_.-]+)[= ](\d+)(?=\s|$)", " ".join(sys.argv[1:]))
    places: list[Mapping[str, Any]] = []
    for frame in _user_frames():
        for scope in (frame.f_locals, frame.f_globals):
            holders = [scope.get(name) for name in _HOLDERS]
            places += [each if isinstance(each, dict) else getattr(each, "__dict__", {}) for each in holders]
            places.append(scope)
    places.append({name.rpartition(".")[2].replace("-", "_"): int(value) for name, value in flags})
    found = []
    for key, names in (("steps", _STEPS), ("epochs", _EPOCHS)):
        stated = (
            {key: value, "source": f"the script's {spelling}"}
            for name in names
            for place in places
            for spelling in (name, name.upper())
            if type(value := place.get(spelling)) is int and value > 0
        )
        found += [first] if (first := next(stated, None)) else []
    return found
