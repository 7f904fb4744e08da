"""The script of --emit torchrun under the real torchrun, as two machines with only loopback."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT, run

TRAIN = """
import json, os, sys
with open(f"rank-{os.environ['RANK']}", "w") as file:
    json.dump([os.environ["WORLD_SIZE"], os.environ["TRAINCAST_GLOBAL_BATCH"], *sys.argv[1:]], file)
"""
BOTH = "ip link set lo up; NODE_RANK=1 bash run.sh & other=$!; NODE_RANK=0 bash run.sh && wait $other"


def test_every_rank_starts_with_the_plans_settings(tmp_path):
    if not shutil.which("ip"):
        subprocess.run([ROOT / "scripts/install-packages", "iproute2"], check=True)
    job = "resnet50 --steps 100 --global-batch 64 --grad-accum 2 --device T4 --devices 4 --devices-per-node 2"
    command = ["python", "train.py", "--bs={batch_size}", "--nnodes", "it's mine", "--log"]
    (tmp_path / "run.sh").write_text(run("plan", *job.split(), "--emit", "torchrun", "--", *command).stdout)
    (tmp_path / "train.py").write_text(TRAIN)
    env = {**os.environ, "HEAD": "127.0.0.1", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["unshare", "--net", "bash", "-c", BOTH], cwd=tmp_path, env=env, check=True, timeout=300)
    for rank in range(4):
        assert json.loads((tmp_path / f"rank-{rank}").read_text()) == [
            "4",
            "64",
            "--bs=8",
            "--nnodes",
            "it's mine",
            "--log",
        ]
