"""Times this build beside release 0.1.0, which is built from git with the same compiler."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

RELEASE = "8889c2c"
ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TRAINCAST_BUILD", "build")).resolve()
CURRENT = BUILD / "traincast"


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float


def released_command() -> Path:
    """Built once, into a scratch folder of the build's own."""
    folder = BUILD / f"release-{RELEASE}"
    command = folder / "build" / "traincast"
    if not command.exists():
        folder.mkdir(exist_ok=True)
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        for arguments in (
            ["-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Release"],
            ["--build", "build", "--target", "traincast_cli", "--parallel", str(os.cpu_count())],
        ):
            subprocess.run(["cmake", *arguments], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return command


def time_once(command: Path, arguments: Sequence[str], environment: dict[str, str]) -> Timing:
    silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    child = os.posix_spawn(command, [str(command), *arguments], environment, file_actions=silence)
    _, status, usage = os.wait4(child, 0)
    wall_s = time.perf_counter() - start
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), [command, *arguments])
    return Timing(wall_s, usage.ru_utime + usage.ru_stime)


def time_both(arguments: Sequence[str], rounds: int) -> tuple[Timing, Timing]:
    """Medians for this build and the release. They take turns, so other load falls on both alike."""
    commands = CURRENT, released_command()
    with tempfile.TemporaryDirectory() as home:
        environment = {**os.environ, "TRAINCAST_HOME": home}
        turns = [[time_once(command, arguments, environment) for command in commands] for _ in range(rounds)]
    current, released = (
        Timing(statistics.median(run.wall_s for run in runs), statistics.median(run.cpu_s for run in runs))
        for runs in zip(*turns, strict=True)
    )
    return current, released


def compare(
    title: str, arguments: Sequence[str], rounds: int, unit: str = "ms", per_second: float = 1e3
) -> None:
    current, released = time_both(arguments, rounds)
    print(title)
    for clock, now, then in zip(("wall", "CPU"), current, released, strict=True):
        print(
            f"    {clock:4} {now * per_second:7.1f} {unit}, 0.1.0 {then * per_second:7.1f} {unit}: "
            f"{now / then:.2f} times as long",
            flush=True,
        )
