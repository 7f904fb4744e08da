"""How far a pilot improves the forecast of the same job on another device, or on another number of them.

usage: pilot_carry.py RECORDS.jsonl...  One record of a pair stands for the pilot; the other judges."""

import collections
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
PAIRS = 100
CHANGES = {"device": ("device", "batch_size"), "count": ("devices", "devices_per_node", "network_gbps")}

Record = dict[str, Any]


def find_pairs(path: Path, keys: tuple[str, ...]) -> list[tuple[Record, ...]]:
    groups = collections.defaultdict(list)
    for record in map(json.loads, path.read_text().splitlines()):
        if "step_s" in record["measured"] and "workers" not in record["job"]:
            rest = {key: value for key, value in record["job"].items() if key not in keys}
            groups[json.dumps(rest, sort_keys=True)].append(record)
    pairs = [pair for group in groups.values() for pair in itertools.permutations(group, 2)]
    pairs = [pair for pair in pairs if pair[0]["job"].get(keys[0]) != pair[1]["job"].get(keys[0])]
    return random.Random(0).sample(pairs, min(PAIRS, len(pairs)))


def traincast(home: Path, job: Record, *arguments: str, stdin: str = "") -> Any:
    (home / "job.json").write_text(json.dumps(job))
    command = [TRAINCAST, *arguments, "--job", str(home / "job.json"), "--json"]
    environment = {**os.environ, "TRAINCAST_HOME": str(home)}
    return json.loads(subprocess.check_output(command, input=stdin, text=True, env=environment))


def errors(pilot: Record, other: Record) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        before = traincast(home, other["job"], "estimate")["step_s"]
        log = f"{pilot['measured']['step_s']}\n"
        traincast(home, pilot["job"], "pilot", "-", "--pattern", "(?<step_s>.+)", stdin=log)
        after = traincast(home, other["job"], "estimate")["step_s"]
    return abs(before / other["measured"]["step_s"] - 1), abs(after / other["measured"]["step_s"] - 1)


if __name__ == "__main__":
    for (change, keys), path in itertools.product(CHANGES.items(), map(Path, sys.argv[1:])):
        if len(pairs := find_pairs(path, keys)) >= 20:
            without, with_pilot = map(statistics.median, zip(*itertools.starmap(errors, pairs), strict=True))
            print(f"{path.stem}, another {change}, {len(pairs)} pairs: {without:.1%} to {with_pilot:.1%}")
