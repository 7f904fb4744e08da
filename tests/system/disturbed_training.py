"""torchrun runs this: the digits example, a log of every round, and one disturbance part of the way."""

import json
import os
import runpy
import signal
import sys
import time
from pathlib import Path

import package  # noqa: F401
import torch
import torch.distributed as dist
from support import ROOT
from traincast.distributed import Trainer, join

folder, disturbance = Path(sys.argv[1]), sys.argv[2]
happened = folder / "happened"
WORKERS, DISTURBED_ROUND = 3, 42
before, after = (2, 3) if disturbance == "add" else (3, 3 if disturbance == "none" else 2)


def lose_this_machine():
    os.kill(os.getppid(), signal.SIGKILL)  # its torchrun
    os.kill(os.getpid(), signal.SIGKILL)


def die_with_half_written(descriptor):
    os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
    lose_this_machine()


def disturb(report):
    dist.barrier()  # every worker has logged this round
    happened.write_text(str(report.number))
    if (disturbance, report.rank) in [("kill a worker", 1), ("kill rank 0", 0)]:
        lose_this_machine()
    elif (disturbance, report.rank) == ("kill during a checkpoint", 0):
        os.fsync = die_with_half_written
    elif (disturbance, report.rank) == ("notice", 1):
        os.kill(os.getppid(), signal.SIGTERM)


def listen(report):
    global pending
    with open(folder / f"rounds-{start[0]}-{report.rank}.jsonl", "a") as log:
        print(json.dumps({"start": start[0], **vars(report)}), file=log)
    if report.workers != (before if pending else after):
        time.sleep(0.5)  # a whole run takes less time than a rendezvous
    elif pending and report.number >= DISTURBED_ROUND:
        pending = False
        disturb(report)


join(timeout_s=60)
start = [time.time_ns(), not happened.exists()]
dist.broadcast_object_list(start)
pending = start[1]
torch.manual_seed(0)
task = runpy.run_path(str(ROOT / "examples/digits_averaging.py"))["task"]()
interval_s = 3600 if disturbance in ("notice", "add") else 0  # those must save on the signal
Trainer(
    task,
    workers=WORKERS,
    listeners=[listen],
    checkpoint_dir=folder / "checkpoints",
    checkpoint_interval_s=interval_s,
).fit(epochs=40)
if dist.get_rank() == 0:
    (folder / "result.json").write_text(json.dumps(task.evaluate(task.model)))
