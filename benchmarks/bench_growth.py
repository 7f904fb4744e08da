"""Each command at its usual size and at ten times that. `bench_growth.py WORD` runs the cases with that word.

A module of benchmarks/growth has CASES: each writes input of the given scale, and returns the arguments.
"""

import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

TRAINCAST = Path(os.environ.get("TRAINCAST_BUILD", "build")).resolve() / "traincast"
SCALE = 10
ALLOWED = 1.5 * SCALE  # sorting, caches and a busy machine
CLOCK_S = 0.01  # below this, a time is mostly the start of the process

Case = Callable[[Path, int], list[str]]


def usage(arguments: list[str], folder: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes. GNU time starts it: a child of this Python would inherit our peak."""
    with tempfile.TemporaryDirectory() as home:
        report = Path(home) / "peak"
        command = ["/usr/bin/time", "-f", "%M", "-o", str(report), str(TRAINCAST), *arguments]
        before = os.times()
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "TRAINCAST_HOME": str(folder / "home")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
        after = os.times()
        if done.returncode != 0:
            sys.exit(f"traincast {' '.join(arguments)}: {done.stderr}")
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return seconds, int(report.read_text()) * 1024 / 1e6


def measure(case: Case, scale: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        return usage([str(word) for word in case(Path(folder), scale)], Path(folder))


def main(words: list[str]) -> int:
    subprocess.run([Path(__file__).parent.parent / "scripts/install-packages", "time"], check=True)
    print(f"{'case':44} {'CPU s':>7} {f'x{SCALE}':>7} {'MB':>7} {f'x{SCALE}':>7}")
    too_steep = []
    for module in sorted((Path(__file__).parent / "growth").glob("*.py")):
        for name, case in runpy.run_path(str(module)).get("CASES", {}).items():
            if all(word in f"{module.stem} {name}" for word in words):
                (usual_s, usual_mb), (large_s, large_mb) = measure(case, 1), measure(case, SCALE)
                print(f"{name:44} {usual_s:7.2f} {large_s:7.2f} {usual_mb:7.1f} {large_mb:7.1f}", flush=True)
                if large_s > ALLOWED * (usual_s + CLOCK_S) or large_mb > SCALE * usual_mb:
                    too_steep.append(name)
    print(f"Grew faster than the input: {', '.join(too_steep) or 'none'}")
    return bool(too_steep)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
