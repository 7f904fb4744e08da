"""Starts the confined processes, relays their downloads, keeps their time limit, and clears up after them.

src/external/recorder.c sends {command, batch_size, most_batch, devices, limit_s}, and gets any number of
{progress}, then {recording} or {error, output}.
"""

import contextlib
import glob
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

from .._channel import Channel
from . import command, hub, sandbox
from .patching import Refusal

VERSION = 1
PLACEHOLDER = "{batch_size}"
BATCH_SIZES = (2, 8, 32, 128, 512)  # not 1, which batch norms refuse and `squeeze` mistakes
_LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_launch.py")
_SHOWN_LINES = 12
# Under these, trainers would take themselves for one task of the user's own Slurm or MPI job.
_FOREIGN = (
    "SLURM_",
    "OMPI_",
    "PMI_",
    "TORCHELASTIC_",
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
)


def own_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}


class Child:
    """The files and the socket of one confined process."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="traincast-"))
        stack.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        self.answer, self.output = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        self.ours, self.theirs = map(stack.enter_context, socket.socketpair())

    def _last_lines(self) -> str:
        self.output.seek(max(0, self.output.seek(0, os.SEEK_END) - 4096))
        return "\n".join(self.output.read().decode(errors="replace").splitlines()[-_SHOWN_LINES:])

    def outcome(self, has_ended: Callable[[], bool], limit_s: float, caller: IO[str] | None = None) -> Any:
        """`caller` becomes readable only when the program that asked has gone."""
        self.theirs.close()
        for listener in socket.recv_fds(self.ours, 1, 1)[1]:
            hub.serve(socket.socket(fileno=listener))
        deadline = time.monotonic() + limit_s
        while not has_ended():
            if select.select([caller] if caller else [], [], [], 0.02)[0]:
                raise KeyboardInterrupt
            if time.monotonic() > deadline:
                remedy = "Give it less data, or more time in TRAINCAST_RECORD_LIMIT"
                error = f"its step was not steady after {limit_s:g} s. {remedy}"
                return {"error": error, "output": self._last_lines()}
        self.answer.seek(0)
        try:
            outcome = json.load(self.answer)
        except ValueError:
            outcome = {
                "error": "its process died, as on a lack of memory or a crash in native code",
                "show_output": True,
            }
        return {**outcome, "output": self._last_lines()} if outcome.get("show_output") else outcome


def end_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _children() -> list[int]:
    found: list[int] = []
    for listing in glob.glob("/proc/self/task/*/children"):
        with contextlib.suppress(OSError), open(listing) as file:
            found += map(int, file.read().split())
    return found


def _end_children() -> None:
    """Also those that left the script's process group, which have become ours."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _record_once(words: list[str], devices: int, limit_s: float, caller: IO[str]) -> Any:
    given = command.read(words)
    with contextlib.ExitStack() as stack:
        child = Child(stack)
        files = {"socket": child.theirs.fileno(), "answer": child.answer.fileno()}
        request = {"command": given, "devices": devices, "scratch": child.scratch, **files}
        stack.callback(_end_children)
        process = subprocess.Popen(
            [given.interpreter, "-u", _LAUNCHER, "recording.runner", json.dumps(request)],
            env={**own_environment(), **given.environment},
            stdin=subprocess.DEVNULL,
            stdout=child.output,
            stderr=child.output,
            pass_fds=list(files.values()),
            start_new_session=True,
        )
        stack.callback(process.wait)
        stack.callback(end_group, process.pid)
        return child.outcome(lambda: process.poll() is not None, limit_s, caller)


def _batch_sizes(request: dict[str, Any]) -> list[int]:
    if not any(PLACEHOLDER in word for word in request["command"]):
        return [0]
    if request["batch_size"]:
        return [request["batch_size"]]
    most = request["most_batch"] or BATCH_SIZES[-1]
    return sorted({min(size, most) for size in BATCH_SIZES})


def document(name: str, runs: list[Any]) -> dict[str, Any]:
    return {"traincast_recording": VERSION, "name": name, "runs": runs}


def _answers(request: dict[str, Any], caller: IO[str]) -> Iterator[Any]:
    words = request["command"]
    name = next((os.path.basename(word) for word in words if word.endswith(".py")), None)
    name = name or (words[words.index("-m") + 1] if "-m" in words[:-1] else os.path.basename(words[0]))
    runs: list[Any] = []
    for size in _batch_sizes(request):
        yield {"progress": f"recording {name}" + (f" at batch size {size}" if size else "")}
        try:
            filled = [word.replace(PLACEHOLDER, str(size)) for word in words]
            outcome = _record_once(filled, request["devices"], request["limit_s"], caller)
        except (Refusal, OSError) as refusal:
            outcome = {"error": str(refusal)}
        if "error" in outcome and runs:  # the data may have no more than that
            runs[-1]["notes"].append(
                f"At batch size {size}, {name} could not be recorded: {outcome['error']}."
            )
            break
        if "error" in outcome:
            yield {"error": f"{name}: {outcome['error']}", "output": outcome.get("output", "")}
            return
        runs.append({**outcome["run"], **({"batch_size": size} if size else {})})
    yield {"recording": document(name, runs)}


def main() -> None:
    channel = Channel()
    sandbox.adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *args: sys.exit(1))
    for answer in _answers(next(iter(channel)), channel._input):
        channel.send(answer)


if __name__ == "__main__":
    main()
