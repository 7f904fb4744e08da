"""How long a whole `plan` command takes over every built-in offer."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
LLAMA = "llama-3-70b --seq-len 8192 --tokens 100B --global-batch 1024 --max-devices 1024"


def measure(arguments: str) -> None:
    seconds = []
    before = os.times()
    for _ in range(5):
        start = time.perf_counter()
        done = subprocess.run(
            [TRAINCAST, "plan", *arguments.split(), "--json"], capture_output=True, check=True
        )
        seconds.append(time.perf_counter() - start)
    considered = json.loads(done.stdout)["considered"]
    after = os.times()
    cpu = (after.children_user + after.children_system - before.children_user - before.children_system) / len(
        seconds
    )
    print(f"plan {arguments}:")
    print(f"    {statistics.median(seconds):.2f} s, {cpu:.2f} s of CPU, {considered:,} layouts forecast")


if __name__ == "__main__":
    for limits in ("", " --deadline 30d", " --minimize time", " --market spot"):
        measure(LLAMA + limits)
        measure(f"{LLAMA} --framework megatron{limits}")  # with tensor, pipeline and context parallelism
    measure("resnet50 --samples 1.28M --epochs 90 --global-batch 1024")
