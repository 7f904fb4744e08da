"""Answers src/external/tracer.c: a request in, and a trace or an error out, with the files it rests on."""

import os
import resource
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from traincast._channel import Channel, explain_missing
from traincast._errors import InputError

MOST_BYTES = 16 << 30  # of address space, which threads and CUDA's libraries reserve generously
OWN_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
UNWATCHED = (sysconfig.get_path("stdlib") + os.sep, OWN_FOLDER + os.sep, "/proc/", "/sys/", "/dev/")


def _is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def _is_users(path: str) -> bool:
    return not _is_installed(path) and not path.startswith(UNWATCHED) and not path.endswith(".pyc")


class Sources:
    """The files whose change makes a trace stale: the user's, the tracer's, and each package's first."""

    def __init__(self) -> None:
        self.opened: set[str] = set()
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and isinstance(arguments[0], str | os.PathLike)
            and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            self.opened.add(os.path.abspath(os.fsdecode(arguments[0])))

    def files(self, model: str, trusts_code: bool) -> list[str]:
        library = model.partition(":")[0]
        named = library in ("timm", "torchvision", "transformers", "diffusers") and not trusts_code
        paths = set() if named else set(filter(_is_users, self.opened))
        for name, module in list(sys.modules.items()):
            path = getattr(module, "__dict__", {}).get("__file__")
            if path and name.startswith("traincast.tracing"):
                paths.add(os.path.abspath(path))
            elif path and (not named or name.partition(".")[0] in (library, "torch")):
                is_package = _is_installed(path) and "." not in name
                paths |= {os.path.abspath(path)} if is_package or _is_users(path) else set()
        return sorted(filter(os.path.isfile, paths))


def _forget_neighbours(folders: list[str]) -> None:
    """The next file may have its own `utils` or `model` beside it."""
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__") or ""
        stems = [os.path.join(folder, name.partition(".")[0]) for folder in folders]
        if name.partition(".")[0] != "traincast" and any(
            os.path.abspath(path) == f"{stem}.py" or path.startswith(stem + os.sep) for stem in stems
        ):
            del sys.modules[name]


@contextmanager
def _bounded(request: Any) -> Iterator[None]:
    """A config's absurd size must end in a message, not in the machine's swap."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    if request.config is not None and limits[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def main() -> None:
    channel = Channel()
    from .request import Request, UnknownName
    from .sources import build, trace_built

    sys.dont_write_bytecode = True  # an edit within the same second would go unseen behind a .pyc
    sources, path, folder = Sources(), list(sys.path), os.getcwd()
    channel.send("ready")
    for message in channel:
        request = Request(**message)
        answer: dict[str, Any]
        try:
            with _bounded(request):
                trace = trace_built(build(request), request)
            answer = {
                "trace": trace,
                "files": sources.files(request.model, request.trust_code),
            }
        except UnknownName as error:
            answer = {"error": str(error), "files": sources.files(request.model, request.trust_code)}
        except InputError as error:
            answer = {"error": str(error)}
        except MemoryError:
            answer = {"error": "tracing it ran out of memory; check its sizes"}
        except ModuleNotFoundError as missing:
            answer = {"error": explain_missing(missing), "missing": request.config is not None}
        channel.send(answer)
        _forget_neighbours([entry for entry in sys.path if entry not in path])
        sys.path[:] = path
        os.chdir(folder)
    os._exit(0)  # unloading PyTorch takes a second


if __name__ == "__main__":
    main()
