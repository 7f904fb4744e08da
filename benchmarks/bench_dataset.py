"""The time and memory of an estimate from a million chats, and of the same again from the cache."""

import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")).absolute() / "traincast")
ROWS = 1_000_000
# Another process makes the tokenizer, since a child's peak memory starts from its parent's.
MAKE_MODEL = """import sys, json, tiny_lm
tiny_lm.save_model(sys.argv[1])
print(len(tiny_lm.make_tokenizer().apply_chat_template(json.loads(sys.argv[2]))["input_ids"]))"""


def chat(question: str, reply: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def write_rows(path: Path, longest: list[dict[str, str]]) -> None:
    rng = random.Random(0)
    text = " ".join(
        rng.choices(
            [
                "the",
                "of",
                "a",
                "model",
                "trains",
                "on",
                "rows",
                "with",
                "tokens",
                "until",
                "its",
                "loss",
                "falls",
            ],
            k=9000,
        )
    )

    def piece(log_mean: float) -> str:
        start = rng.randrange(20_000)
        return text[start : start + min(8000, int(rng.lognormvariate(log_mean, 0.8)))]

    with path.open("w") as file:
        for row in range(ROWS):
            file.write(
                json.dumps({"messages": longest if row == 654_321 else chat(piece(4.5), piece(6))}) + "\n"
            )


def estimate(folder: Path) -> tuple[float, dict[str, Any]]:
    command = [TRAINCAST, "estimate", "llama-3.2-1b", "--device", "H100", "--batch-size", "4", "--json"]
    command += ["--dataset", str(folder / "rows.jsonl"), "--tokenizer", str(folder / "model")]
    environment = os.environ | {"TRAINCAST_HOME": str(folder), "TRAINCAST_PYTHON": sys.executable}
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)["dataset"]


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    longest = chat("the", "3569" * 1900)  # the most tokens, from fewer bytes than hundreds of other rows
    tests = Path(__file__).resolve().parent.parent / "tests" / "frameworks"
    made = [sys.executable, "-c", MAKE_MODEL, str(folder / "model"), json.dumps(longest)]
    expected = int(subprocess.run(made, cwd=tests, stdout=subprocess.PIPE, check=True).stdout)
    write_rows(folder / "rows.jsonl", longest)
    first_s, found = estimate(folder)
    peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    again_s = statistics.median(estimate(folder)[0] for _ in range(9))
    megabytes = (folder / "rows.jsonl").stat().st_size / 1e6
    print(f"{ROWS:,} chats ({megabytes:.0f} MB): {first_s:.1f} s, {peak_gb:.2f} GB (targets 60 s, 1 GB)")
    print(f"again from the cache: {again_s * 1e3:.1f} ms (target 50 ms)")
    print(f"the longest has {found['longest_len']:,} tokens (the tokenizer counts {expected:,})")
    sys.exit(first_s > 60 or peak_gb > 1 or again_s > 0.05 or found["longest_len"] != expected)
