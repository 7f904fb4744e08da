"""Replaces parts of other packages, in a process that exists only to be recorded."""

import functools
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Patch = Callable[[Any], None]


class Refusal(BaseException):
    """The script cannot be recorded truly. No Exception, so that the script's own handlers let it pass."""


def wraps(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes the original first. A name that this release lacks is left alone."""

    def replace(function: Callable[..., Any]) -> None:
        if (original := getattr(owner, name, None)) is None:
            return

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        setattr(owner, name, wrapper)

    return replace


def returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.patches: dict[str, list[Patch]] = {}
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.patches or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec is None or spec.loader is None:
            return None

        @wraps(spec.loader, "exec_module")
        def _(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
            execute(module)
            for patch in self.patches.pop(module.__name__, []):
                patch(sys.modules[module.__name__])

        return spec


_watcher = _Watcher()


def on_import(name: str, patch: Patch) -> None:
    """Patches a module once the script has imported it, which it may never do."""
    if name in sys.modules:
        patch(sys.modules[name])
        return
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.patches.setdefault(name, []).append(patch)
