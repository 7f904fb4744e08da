"""How long importing 100,000 records takes. They are the public database's, under new ids."""

import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
PUBLIC = Path(__file__).resolve().parent.parent / "data" / "records"
RECORDS = 100_000

with tempfile.TemporaryDirectory() as home:
    lines = [line for file in sorted(PUBLIC.glob("*.jsonl")) for line in file.read_text().splitlines()]
    path = Path(home, "records.jsonl")
    with path.open("w") as file:
        for number, line in zip(range(RECORDS), itertools.cycle(lines)):
            print(line.replace('"id": "', f'"id": "{number}-', 1), file=file)
        file.flush()
        os.fsync(file.fileno())
    start = time.perf_counter()
    output = subprocess.check_output(
        [TRAINCAST, "db", "import", path, "--json"], env={**os.environ, "TRAINCAST_HOME": home}
    )
    seconds = time.perf_counter() - start
    imported, megabytes = json.loads(output)["imported"], path.stat().st_size / 1e6
    print(f"db import of {imported:,} records ({megabytes:.0f} MB): {seconds:.1f} s (target 5 s)")
