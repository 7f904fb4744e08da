"""What costs a local fit its accuracy on new jobs: records of other families, or a busy machine.

Each fit starts from the priors, since the shipped calibration has seen the public records."""

import json
import os
import random
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
PUBLIC = Path(__file__).resolve().parent.parent / "data" / "records"
MODELS, DRAWS = 60, 3
Records = list[dict[str, Any]]


def read(name: str) -> Records:
    return [json.loads(line) for line in (PUBLIC / f"{name}.jsonl").read_text().splitlines()]


def job_of(record: dict[str, Any]) -> str:
    return json.dumps({**record["job"], "device": "cpu"}, sort_keys=True)


def family_of(record: dict[str, Any]) -> str:
    model = record["job"]["model"]
    if not isinstance(model, dict) or "layers" not in model:
        return "other"
    kinds = " ".join(layer["type"] for layer in model["layers"])
    return "cnn" if "Conv" in kinds else "rnn" if any(k in kinds for k in ("RNN", "GRU", "LSTM")) else "dense"


def error(taught: Records, new: Records) -> float:
    """The median error on `new` of a fit to `taught`, both taken as this machine's."""
    with tempfile.TemporaryDirectory() as home:

        def traincast(*words: str, lines: list[str]) -> str:
            env = {**os.environ, "TRAINCAST_HOME": home, "TRAINCAST_DATA": home, "OMP_NUM_THREADS": "1"}
            done = subprocess.run(
                [TRAINCAST, *words],
                input="\n".join(lines),
                text=True,
                env=env,
                capture_output=True,
                check=True,
            )
            return done.stdout

        Path(home, "cpu-calibration.json").write_text('{"version": 1, "coefficients": {}}')
        traincast(
            "db",
            "import",
            "-",
            lines=[json.dumps({**each, "hardware": None, "environment": None}) for each in taught],
        )
        traincast("fit", lines=[])
        forecasts = traincast("estimate", "--json", "--jobs", "-", lines=[job_of(each) for each in new])
    errors: list[float] = [
        abs(json.loads(line)["step_s"] / record["measured"]["step_s"] - 1)
        for line, record in zip(forecasts.splitlines(), new, strict=True)
    ]
    return statistics.median(errors)


def main() -> None:
    busy = list({job_of(each): each for each in read("amd-epyc-pytorch")}.values())
    idle = list({job_of(each): each for each in read("idle-amd-epyc-pytorch")}.values())
    errors: dict[str, list[float]] = {}
    for draw in range(DRAWS):
        for records in (busy, idle):
            random.Random(draw).shuffle(records)
        families = {
            name: [each for each in busy if family_of(each) == name] for name in ("dense", "cnn", "rnn")
        }
        mixed = [each for records in families.values() for each in records[:MODELS]]
        cases = {}
        for name, records in families.items():
            cases[f"new {name} jobs, from their own family"] = records[:MODELS], records[MODELS:]
            cases[f"new {name} jobs, from three families"] = mixed, records[MODELS:]
        taught = {job_of(each) for each in idle[:MODELS]}
        same_jobs = [each for each in busy if job_of(each) in taught]
        marked = [{**each, "measured": {**each["measured"], "busy": True}} for each in same_jobs]
        quiet = idle[: MODELS // 4]
        cases["idle dense jobs, from the idle machine"] = idle[:MODELS], idle[MODELS:]
        cases["idle dense jobs, from the busy machine"] = same_jobs, idle[MODELS:]
        cases["the same and 15 idle records"] = same_jobs + quiet, idle[MODELS:]
        cases["the same, the busy records marked as such"] = marked + quiet, idle[MODELS:]
        for name, case in cases.items():
            errors.setdefault(name, []).append(error(*case))
    for name, each in errors.items():
        print(f"{name}: {statistics.mean(each):.1%}")


if __name__ == "__main__":
    main()
