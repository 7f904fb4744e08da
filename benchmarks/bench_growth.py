"""Each command at its usual size and at ten times that. `bench_growth.py WORD` runs the cases with that word.

A module of benchmarks/growth has CASES: each writes input of the given scale, and returns the arguments.
"""

import os
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

TRAINCAST = Path(os.environ.get("TRAINCAST_BUILD", "build")).resolve() / "traincast"
SCALE = 10
ALLOWED = 1.25 * SCALE  # sorting, and numbers of more digits

# GNU time starts the command, since a child of this Python would inherit our peak memory.
TIMER = ["/usr/bin/time", "-f", "%U %S %M"]
# Growth is judged by instructions: a busy machine's clock varies enough to hide a quadratic term.
COUNTER = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]

Case = Callable[[Path, int], list[str]]


class Usage(NamedTuple):
    cpu_s: float
    megabytes: float
    instructions: int


def report_of(tool: list[str], arguments: list[str], folder: str) -> str:
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [*tool, str(TRAINCAST), *arguments],
            cwd=folder,
            env={**os.environ, "TRAINCAST_HOME": home},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
    if done.returncode != 0:
        sys.exit(f"traincast {' '.join(arguments)}: {done.stderr}")
    return done.stderr


def measure(case: Case, scale: int) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        arguments = [str(word) for word in case(Path(folder), scale)]
        user_s, system_s, kibibytes = map(float, report_of(TIMER, arguments, folder).split()[-3:])
        (count,) = re.findall(r"I +refs: +([\d,]+)", report_of(COUNTER, arguments, folder))
    return Usage(user_s + system_s, kibibytes * 1024 / 1e6, int(count.replace(",", "")))


def main(words: list[str]) -> int:
    installer = Path(__file__).parent.parent / "scripts/install-packages"
    subprocess.run([installer, "time", "valgrind"], check=True)
    print(f"{'case':44} {'CPU s':>7} {f'x{SCALE}':>7} {'MB':>7} {f'x{SCALE}':>7} instructions")
    too_steep = []
    for module in sorted((Path(__file__).parent / "growth").glob("*.py")):
        for name, case in runpy.run_path(str(module)).get("CASES", {}).items():
            if all(word in f"{module.stem} {name}" for word in words):
                usual, large = measure(case, 1), measure(case, SCALE)
                growth = large.instructions / usual.instructions
                print(
                    f"{name:44} {usual.cpu_s:7.2f} {large.cpu_s:7.2f} "
                    f"{usual.megabytes:7.1f} {large.megabytes:7.1f} {growth:11.1f}x",
                    flush=True,
                )
                if growth > ALLOWED or large.megabytes > SCALE * usual.megabytes:
                    too_steep.append(name)
    print(f"Grew faster than the input: {', '.join(too_steep) or 'none'}")
    return bool(too_steep)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
