"""How much `traincast bench` slows a command that keeps every core busy and holds a gigabyte."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support import TRAINCAST

PAIRS, TARGET = 9, 0.02
WORK = """
import hashlib, os, sys, time
start = time.perf_counter()
shared = b"x" * (1 << 30)
for _ in range(len(os.sched_getaffinity(0))):
    if os.fork() == 0:
        hashlib.md5(shared).digest()
        os._exit(0)
for _ in range(len(os.sched_getaffinity(0))):
    os.wait()
times = os.times()
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, sum(times[:4]), file=file)
"""


def run(prefix: list[str], notes: Path) -> tuple[float, float]:
    """The work's own wall time, and the CPU time that went to anything else, over its own."""
    before = os.times()
    subprocess.run([*prefix, sys.executable, "-S", "-c", WORK, notes], stdout=subprocess.DEVNULL, check=True)
    all_cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    wall_s, cpu_s = map(float, notes.read_text().split())
    return wall_s, all_cpu_s / cpu_s - 1


def main() -> int:
    with tempfile.NamedTemporaryFile() as notes:
        pairs = [
            (run([], Path(notes.name)), run([str(TRAINCAST), "bench", "--"], Path(notes.name)))
            for _ in range(PAIRS)
        ]
    alone_s = statistics.median(alone[0] for alone, _ in pairs)
    slowed = statistics.median(watched[0] / alone[0] - 1 for alone, watched in pairs)
    extra_cpu = statistics.median(watched[1] - alone[1] for alone, watched in pairs)
    print(
        f"bench slows a command of {alone_s:.1f} s by {slowed:+.1%} "
        f"(median of {PAIRS} pairs; target under {TARGET:.0%}), and adds {extra_cpu:.1%} of CPU time"
    )
    return 0 if slowed < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
