"""What watching costs a command: a tree of forked workers that share a large heap."""

import json
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
PAIRS = 7
WORK = """
import os, sys
heap = bytes(range(256)) * 1_000_000
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        sum(range(60_000_000 // int(sys.argv[1])))
        os._exit(0)
for _ in range(int(sys.argv[1])):
    os.wait()
"""


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(name: str, command: list[str]) -> None:
    ratios, shares = [], []
    for _ in range(PAIRS):
        start = time.perf_counter()
        subprocess.run(command, check=True)
        alone_s, before = time.perf_counter() - start, children_cpu_s()
        done = subprocess.run([TRAINCAST, "pilot", "--json", "--", *command], capture_output=True, check=True)
        observed = json.loads(done.stdout)["observed"]
        ratios.append(observed["elapsed_s"] / alone_s - 1)
        shares.append((children_cpu_s() - before - observed["cpu_s"]) / observed["elapsed_s"])
    low, middle, high = statistics.quantiles(ratios)
    print(
        f"watching {name}: {middle:+.1%} wall time (quartiles {low:+.1%} to {high:+.1%}; target under 2%); "
        f"the watcher takes {statistics.median(shares):.1%} of one core",
        flush=True,
    )


if __name__ == "__main__":
    for workers in (1, 4):
        compare(f"{workers} worker{'s' * (workers > 1)}", [sys.executable, "-c", WORK, str(workers)])
