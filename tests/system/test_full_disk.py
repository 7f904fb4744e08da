"""A real file system that fills up: a small tmpfs in a mount namespace of its own."""

import json
import subprocess

from support import TRAINCAST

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
