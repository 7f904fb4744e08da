"""Times 10,000 simulated runs of a two-day job under each policy."""

import os
import subprocess
import sys
import time
from pathlib import Path

TRAINCAST = (
    Path(os.environ.get("TRAINCAST_BUILD", Path(__file__).resolve().parent.parent / "build")) / "traincast"
)
TARGET_S = 1.0
REPEATS = 3

WORK = "--work 48h --deadline 60h --restart 0.2h --cloud aws --checkpoint 1m --checkpoint-interval best"
CASES = {
    policy: f"{WORK} --policy {policy}" for policy in ("greedy", "uniform-progress", "optimal", "spot-only")
}
CASES["8 asynchronous workers"] = (
    'resnet32-cifar --strategy parameter-server --workers [{"device":"K80","count":8,"step_s":0.22}] '
    "--steps 6M --cloud gcp"
)


def seconds(arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [TRAINCAST, "simulate", "--runs", "10000", *arguments.split()], check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> int:
    slowest_s = 0.0
    for name, arguments in CASES.items():
        best_s = min(seconds(arguments) for _ in range(REPEATS))
        slowest_s = max(slowest_s, best_s)
        print(f"simulate, 10,000 runs, {name}: {best_s:.3f} s (target: under {TARGET_S:g} s)")
    return int(slowest_s >= TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
