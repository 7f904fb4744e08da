"""A real file system that fills up: a small tmpfs in a mount namespace of its own."""

import json
import subprocess

import workspace
from support import TRAINCAST, run

SCRIPT = """
mount -t tmpfs -o size=256k none "$TRAINCAST_HOME" && "$0" db import small >/dev/null || exit 9
"$0" db import large && exit 8
cat /dev/zero > "$TRAINCAST_HOME/filler" 2>/dev/null
"$0" db import other && exit 7
"$0" db export
rm "$TRAINCAST_HOME/filler"
"$0" db import other >/dev/null && "$0" db export
"""


def test_a_full_disk_loses_no_record(tmp_path, traincast_home):
    traincast_home.mkdir()
    for name, count in {"small": 1, "large": 5000, "other": 1}.items():
        records = (
            {"id": f"{name}{i}", "job": {"model": "gpt2"}, "measured": {"step_s": 1}} for i in range(count)
        )
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c", SCRIPT, TRAINCAST]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("disk is full") == 2
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == ["small0", "small0", "other0"]


WRITERS = [
    "estimate gpt2 --device T4 --html FILE",
    "db export --output FILE",
    "db export --format csv --output FILE",
    "trace resnet32-cifar --output FILE",
    "fit --dry-run --export FILE",
    "pilot train.log --epochs 50 --max-time 20m --script FILE.sh",
    "bench --report FILE -- true",
]


def test_a_full_disk_leaves_each_old_file_whole(tmp_path):
    workspace.fill(tmp_path)
    (tmp_path / "disk").mkdir()
    # pilot and bench write only over files of their own kind.
    run("pilot", "train.log", "--epochs", 60, "--max-time", "20m", "--script", "old.sh", cwd=tmp_path)
    script = [
        "mount -t tmpfs -o size=64k none disk || exit 9",
        "cp laptop.json disk/old && cp old.sh prices.csv disk || exit 9",
        "cat /dev/zero > disk/filler 2>/dev/null",
        *(f'"$0" {writer.replace("FILE", "disk/old")} >/dev/null && exit 8' for writer in WRITERS),
        'TRAINCAST_HOME=disk "$0" prices import prices.csv && exit 7',
        "cmp disk/old laptop.json && cmp disk/old.sh old.sh && cmp disk/prices.csv prices.csv && ls disk",
    ]
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c", "\n".join(script), TRAINCAST]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("No space left on device") == len(WRITERS) + 1
    assert done.stdout.split() == ["filler", "old", "old.sh", "prices.csv"]
