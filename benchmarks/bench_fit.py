"""How long `fit` takes on 1,000 records, and how accurate each encoding is on the public database."""

import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
PUBLIC = Path(__file__).resolve().parent.parent / "data" / "records"
ENCODINGS = ["ops", "structure", "units", "flops"]
TARGETS = {"dense": 0.084, "cnn": 0.147, "rnn": 0.147}


def traincast(home: str, *words: str, stdin: str | None = None) -> str:
    env = {**os.environ, "TRAINCAST_HOME": home, "TRAINCAST_DATA": home}
    return subprocess.check_output([TRAINCAST, *words], input=stdin, text=True, env=env)


def fit(home: str, hardware: str, encoding: str) -> Any:
    return json.loads(traincast(home, "fit", "--hardware", hardware, "--features", encoding, "--json"))[
        "fits"
    ][0]


def speed(lines: list[str]) -> None:
    many = [
        line.replace('"id": "', f'"id": "{i}-', 1) for i, line in zip(range(1000), itertools.cycle(lines))
    ]
    with tempfile.TemporaryDirectory() as home:
        traincast(home, "db", "import", "-", stdin="\n".join(many))
        for encoding in ENCODINGS:
            start = time.perf_counter()
            count = fit(home, json.loads(lines[0])["hardware"], encoding)["records"]
            seconds = time.perf_counter() - start
            print(f"fit --features {encoding}, {count:,} records: {seconds:.1f} s (target 10 s)")


def accuracy(name: str, lines: list[str], families: list[str]) -> None:
    """Each family alone, and from the priors: the shipped calibration has seen these records."""
    with tempfile.TemporaryDirectory() as source:
        traincast(source, "db", "import", "-", stdin="\n".join(lines))
        for family in families:
            with tempfile.TemporaryDirectory() as home:
                for file in ("cpu-calibration.json", "cpu-keras-calibration.json"):
                    Path(home, file).write_text('{"version": 1, "coefficients": {}}')
                traincast(
                    home, "db", "import", "-", stdin=traincast(source, "db", "export", "--family", family)
                )
                fits = [fit(home, json.loads(lines[0])["hardware"], encoding) for encoding in ENCODINGS]
            errors = ", ".join(
                f"{key} {each['median_error']:.1%}" for key, each in zip(ENCODINGS, fits, strict=True)
            )
            repeat = fits[0]["repeat_error"]
            print(
                f"{name} {family}, {fits[0]['records']} records: {errors}; repeats differ by {repeat:.1%} "
                f"(target for ops {max(TARGETS[family], 1.5 * repeat):.1%})"
            )


records = {
    name: (PUBLIC / f"amd-epyc-{name}.jsonl").read_text().splitlines() for name in ("pytorch", "keras")
}
speed(records["pytorch"])
for framework, own in records.items():
    accuracy(framework, own, list(TARGETS))
accuracy("idle, pytorch", (PUBLIC / "idle-amd-epyc-pytorch.jsonl").read_text().splitlines(), ["dense"])
