"""Traces a 7B transformer from the shell, Python's start-up included, and then reads it from the cache."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAINCAST = (
    Path(os.environ.get("TRAINCAST_BUILD", Path(__file__).resolve().parent.parent / "build")) / "traincast"
)
TARGET_S, TARGET_MB = 20, 1000
LLAMA_2_7B_PARAMS = 6_738_415_616
MODEL = """
import transformers

def build():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig())  # the defaults are the 7B's
"""


def describe_s(folder: str) -> float:
    start = time.perf_counter()
    output = subprocess.check_output(
        [TRAINCAST, "describe", f"{folder}/llama.py:build", "--seq-len", "2048", "--json"],
        env={**os.environ, "TRAINCAST_HOME": folder, "TRAINCAST_PYTHON": sys.executable},
    )
    assert json.loads(output)["params"] == LLAMA_2_7B_PARAMS
    return time.perf_counter() - start


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "llama.py").write_text(MODEL)
        first_s, cached_s = describe_s(folder), describe_s(folder)
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(
        f"trace a 7B transformer: {first_s:.1f} s (target {TARGET_S}), {peak_mb:.0f} MB (target {TARGET_MB})"
    )
    print(f"the same from the cache: {1e3 * cached_s:.0f} ms")
    return int(first_s > TARGET_S or peak_mb > TARGET_MB)


if __name__ == "__main__":
    sys.exit(main())
