"""The confined process in which the script runs. The supervisor starts it, and ends it."""

import json
import os
import random
import runpy
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from . import command, sandbox, shadow, trackers
from .patching import Refusal, on_import

_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_EXTENSIONS = (
    "triton",
    "flash_attn",
    "liger_kernel",
    "deepspeed",
    "apex",
    "xformers",
    "vllm",
    "unsloth",
    "cupy",
)
_ADVICE = (
    (
        ("Read-only file system", "does not let a recorded script change"),
        "A recorded script may not write there",
    ),
    (
        (
            "urlopen error",
            "Network is unreachable",
            "name resolution",
            "use the network",
            "Error downloading",
        ),
        "A recorded script reaches no network but the Hugging Face hub. Download what it needs first",
    ),
    (("No such file", "FileNotFoundError"), "The script needs its data here, or a small sample of it"),
    (
        ("ModuleNotFoundError",),
        "Activate the script's environment, or give its interpreter: -- PATH/python SCRIPT",
    ),
    (
        ("CUDA", "cuda", "NVIDIA", "nccl"),
        "It asks the GPU for more than PyTorch's operators, which cannot be stood in for. Turn that part off",
    ),
)


def confine(scratch: str, words: list[str], supervisor: socket.socket) -> bool:
    """False if only Python guards the user's files."""
    sandbox.die_with_parent()
    named = [word.rpartition("=")[2] for word in words if "/" in word]
    caches = [
        os.environ[name] for name in ("HF_HOME", "HF_DATASETS_CACHE", "XDG_CACHE_HOME") if name in os.environ
    ]
    overlaid = sandbox.isolate(scratch, [".", os.path.expanduser("~"), "/tmp", "/dev/shm", *caches, *named])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(supervisor, [b"."], [listener.fileno()])
        port = listener.getsockname()[1]
    supervisor.close()
    writable, only_port = overlaid or [scratch], None if overlaid else port
    confined = sandbox.restrict(writable, only_port) or overlaid is not None
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    sys.dont_write_bytecode = True
    shadow.install(scratch, writable, only_port, confined)
    trackers.install(scratch, port)
    return confined


def _failure(error: BaseException) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if not f.filename.startswith((_OURS, "<frozen runpy"))]
    text = "".join("".join(part.splitlines(True)[:8]) for part in report.format())
    if isinstance(error, Refusal):
        return {"error": str(error), "output": text.rpartition("traincast.recording")[0]}
    last = traceback.format_exception_only(error)[-1].strip().partition("\n")[0][:200]
    folders = {part for frame in report.stack[-6:] for part in frame.filename.split(os.sep)}
    if extension := next((name for name in _EXTENSIONS if name in folders), None):
        advice = f"The kernels of {extension} cannot be stood in for. Turn them off, or forecast by flags"
    else:
        usual = "If it runs on a real GPU, a value that the stand-in made up may be the cause"
        advice = next((advice for cues, advice in _ADVICE if any(cue in last for cue in cues)), usual)
    return {"error": f"it failed with {last.rstrip('.')}. {advice}", "output": text}


def _seed() -> None:
    """So that a script that shuffles is recorded alike each time."""
    import torch

    random.seed(0)
    torch.default_generator.manual_seed(0)
    on_import("numpy", lambda numpy: numpy.random.seed(0))


def record(answer: int, confined: bool, work: Callable[[Any], None]) -> NoReturn:
    """Runs `work` on the stand-in until its step is steady, and writes the outcome to a file descriptor."""
    owner = os.getpid()

    def leave(outcome: dict[str, Any]) -> NoReturn:
        if os.getpid() == owner:
            with os.fdopen(answer, "w") as file:
                json.dump(outcome, file, separators=(",", ":"))
        sys.stdout.flush()
        os._exit(0)  # past the script's own handlers, which would save and upload

    try:
        from . import collectives, cuda, document, loaders, pretrained, steps
        from .tape import tape
    except ImportError as missing:
        leave({"error": f"{sys.executable} has no PyTorch 2.6 or later ({missing}). {_ADVICE[3][1]}"})

    def finish(watcher: steps.Watcher) -> NoReturn:
        try:
            leave({"run": document.write(watcher)})
        except BaseException as error:
            leave(
                {"error": str(error), "show_output": True} if isinstance(error, Refusal) else _failure(error)
            )

    if not confined:
        tape.note("This system has neither namespaces nor Landlock, so only Python guarded your files.")
    _seed()
    watcher = steps.Watcher(finish)
    for part in (cuda, collectives, loaders, pretrained, watcher):
        part.install()
    try:
        work(watcher)
    except SystemExit as end:
        if end.code:
            said = f"status {end.code}" if isinstance(end.code, int) else f'"{end.code}"'
            leave({"error": f"it exited with {said} before its step was steady", "show_output": True})
    except BaseException as error:
        leave(_failure(error))
    finish(watcher)


def _run_script(given: command.Command, devices: int) -> None:
    from . import cuda
    from .tape import tape

    words, total, cuda.Node.devices = command.launch(given, devices)
    cuda.Node.devices = cuda.Node.devices or 1
    if total > cuda.Node.devices:
        tape.facts["devices_per_node"] = cuda.Node.devices
    if words[0] == "-m":
        sys.argv, sys.path[:0] = words[1:], [os.getcwd()]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif not os.path.exists(words[0]):
        raise Refusal("there is no such file; check the path")
    else:
        sys.argv, sys.path[:0] = words, [os.path.dirname(os.path.realpath(words[0]))]
        runpy.run_path(os.path.abspath(words[0]), run_name="__main__")


def main() -> None:
    request = json.loads(sys.argv[1])
    given = command.Command(*request["command"])
    confined = confine(request["scratch"], given.words, socket.socket(fileno=request["socket"]))
    record(request["answer"], confined, lambda watcher: _run_script(given, request["devices"]))


if __name__ == "__main__":
    main()
