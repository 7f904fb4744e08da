"""Reads the command after `--`: the interpreter, the launcher, and the script with its arguments."""

import os
import re
import shutil
import sys
from typing import Any, NamedTuple

from .patching import Refusal

_MODULES = {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "accelerate.commands.launch": "accelerate",
}
_WITH_VALUE = ("-W", "-X", "--check-hash-based-pycs")


class Command(NamedTuple):
    interpreter: str
    environment: dict[str, str]
    launcher: str  # python, torchrun or accelerate
    words: list[str]  # what follows it


def _interpreter(program: str) -> str:
    """Of a Python, or of the launcher that is installed beside one."""
    is_python = os.path.basename(program).startswith("python")
    if "/" not in program and os.environ.get("TRAINCAST_PYTHON"):
        return sys.executable
    if not (path := shutil.which(program)):
        if "/" in program:
            raise Refusal(f"there is no program {program}; check the path")
        return sys.executable
    beside = os.path.join(os.path.dirname(path), "python")
    return path if is_python else beside if os.path.exists(beside) else sys.executable


def read(words: list[str]) -> Command:
    words, environment = words[words[0] == "env" :], {}
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, environment[name] = words.pop(0).partition("=")
    program, *rest = words or [""]
    name = os.path.basename(program)
    if name.endswith(".py"):
        return Command(_interpreter("python3"), environment, "python", words)
    if name == "torchrun":
        return Command(_interpreter(program), environment, name, rest)
    if name == "accelerate" and rest[:1] == ["launch"]:
        return Command(_interpreter(program), environment, name, rest[1:])
    if not re.fullmatch(r"python[\d.]*", name):
        raise Refusal(
            f"{name or 'this'} cannot be recorded. Give the line that starts Python: `-- python SCRIPT`, "
            "`-- torchrun ... SCRIPT` or `-- accelerate launch ... SCRIPT`, with its environment active"
        )
    while rest and rest[0].startswith("-") and rest[0] not in ("-m", "-c"):
        del rest[: 1 + (rest[0] in _WITH_VALUE)]
    if rest[:1] == ["-m"] and len(rest) > 1 and rest[1] in _MODULES:
        return Command(_interpreter(program), environment, _MODULES[rest[1]], rest[2:])
    if not rest or rest[0] == "-c" or rest == ["-m"]:
        raise Refusal("name a script to record, as in `-- python train.py`")
    return Command(_interpreter(program), environment, "python", rest)


class Launch(NamedTuple):
    """What a launcher would start."""

    words: list[str]  # a script or -m MODULE, and its arguments
    devices: int  # 0 without a launcher's ranks
    devices_per_node: int


def _script(options: Any) -> list[str]:
    return [*["-m"] * bool(options.module), options.training_script, *options.training_script_args]


def _torchrun(words: list[str], devices: int) -> Launch:
    from torch.distributed.launch import parse_args

    options = parse_args(words)  # type: ignore[no-untyped-call]
    nodes = int(str(options.nnodes).rpartition(":")[2])
    if not str(options.nproc_per_node).isdigit() and not devices:
        raise Refusal(
            f"--nproc-per-node {options.nproc_per_node} counts GPUs that are not here; add --devices N"
        )
    each = int(options.nproc_per_node) if str(options.nproc_per_node).isdigit() else 0
    return Launch(_script(options), nodes * each or devices, each)


def _accelerate(words: list[str], devices: int) -> Launch:
    from accelerate.commands import launch
    from accelerate.utils import launch as settings

    options = launch._validate_launch_command(launch.launch_command_parser().parse_args(words))[0]
    if options.use_deepspeed or options.use_megatron_lm:
        raise Refusal(
            "DeepSpeed and Megatron cannot be stood in for. Forecast the model, with --from and their config"
        )
    if options.multi_gpu or options.use_fsdp:
        settings.is_port_in_use = lambda port: False
        os.environ.update(settings.prepare_multi_gpu_env(options))
        return Launch(_script(options), options.num_processes, options.num_processes // options.num_machines)
    os.environ.update(settings.prepare_simple_launcher_cmd_env(options)[1])
    return Launch(_script(options), 0, 0)


def launch(command: Command, devices: int) -> Launch:
    """Sets the environment of rank 0. `devices`, unless 0, outranks the launcher's own count."""
    readers = {"torchrun": _torchrun, "accelerate": _accelerate}
    found = (
        readers[command.launcher](command.words, devices)
        if command.launcher in readers
        else Launch(command.words, 0, 0)
    )
    if found.devices or devices > 1:
        total = devices or found.devices
        each = found.devices_per_node if found.devices > found.devices_per_node > 0 else 0
        each = min(total, each) if each else total if total <= 16 else 8
        found = Launch(found.words, total, each)
        ranks = dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "NODE_RANK"), "0")
        os.environ.update(
            ranks, WORLD_SIZE=str(total), LOCAL_WORLD_SIZE=str(each), TORCHELASTIC_RUN_ID="none"
        )
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
    return found
