"""Three machines under torchrun, each in its own network namespace, lose or gain one part of the way."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed.run
from hosts import address, enter, hosts, wait_until
from support import ROOT
from torch.distributed.elastic.rendezvous import dynamic_rendezvous
from workers import fork

DISTURBANCES = ["kill a worker", "kill rank 0", "kill during a checkpoint", "notice", "add"]
RENDEZVOUS_HOST = 2  # ranks follow the addresses, so rank 0 is another machine
TRAINING_SAMPLES = 1198


def machine(host, index, folder, disturbance):
    enter(host)
    with open(folder / f"machine-{index}.log", "w") as log:
        os.dup2(log.fileno(), 2)
    if (disturbance, index) == ("add", 0):
        wait_until((folder / "happened").exists, "the time to join")
    # For its event log torchrun inspects the stack at each heartbeat, which is too slow for 18 on two cores.
    dynamic_rendezvous.get_method_name = lambda: ""
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    flags = (
        f"--nnodes=2:3 --nproc-per-node=1 --max-restarts=100 --rdzv-backend=c10d --rdzv-id=test "
        f"--rdzv-endpoint={address(RENDEZVOUS_HOST)}:29400 --local-addr={address(index)} "
        f"--rdzv-conf=is_host={int(index == RENDEZVOUS_HOST)},"
        "last_call_timeout=6,keep_alive_interval=2,keep_alive_max_attempt=7 "
        "--start-method=fork --run-path"
    )
    script = Path(__file__).with_name("disturbed_training.py")
    torch.distributed.run.main([*flags.split(), str(script), str(folder), disturbance])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Gives a run's accuracy and rounds. All start together, as they spend most of their time waiting."""
    runs = {}

    def outcome(disturbance):
        folder, machines = runs[disturbance]
        machines[RENDEZVOUS_HOST].join(600)
        assert machines[RENDEZVOUS_HOST].exitcode == 0, (
            folder / f"machine-{RENDEZVOUS_HOST}.log"
        ).read_text()
        rounds = [
            json.loads(line) for log in folder.glob("rounds-*") for line in log.read_text().splitlines()
        ]
        return json.loads((folder / "result.json").read_text())["accuracy"], rounds, folder

    with contextlib.ExitStack() as stack:
        for disturbance in ["none", *DISTURBANCES]:
            folder, names = tmp_path_factory.mktemp("run"), stack.enter_context(hosts(3))
            runs[disturbance] = (
                folder,
                [fork(machine, name, i, folder, disturbance) for i, name in enumerate(names)],
            )
        yield outcome


@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_a_disturbed_run_ends_within_a_point_and_counts_each_sample_once(finished, disturbance):
    undisturbed = finished("none")[0]
    accuracy, rounds, folder = finished(disturbance)
    print(f"{disturbance}: {accuracy:.2%}, undisturbed {undisturbed:.2%}")
    assert undisturbed > 0.95 and abs(accuracy - undisturbed) <= 0.01

    # A round that was repeated after a restart counts as it was last run.
    rounds.sort(key=lambda report: (report["start"], report["number"]))
    last_start = {report["number"]: report["start"] for report in rounds}
    kept = [report for report in rounds if report["start"] == last_start[report["number"]]]
    for epoch in range(40):
        taken = [index for report in kept if report["epoch"] == epoch for index in report["indexes"]]
        assert sorted(taken) == list(range(TRAINING_SAMPLES))
    repeated = {report["number"] for report in rounds if report["start"] != last_start[report["number"]]}
    assert len(repeated) == (1 if disturbance in ("kill rank 0", "kill during a checkpoint") else 0)
    assert not list(folder.glob("checkpoints/*.partial"))

    at_the_time = next(r for r in rounds if r["number"] == int((folder / "happened").read_text()))
    assert (at_the_time["workers"], kept[-1]["workers"]) == ((2, 3) if disturbance == "add" else (3, 2))
    seen = 40 * TRAINING_SAMPLES - kept[-1]["samples"]
    full_rate = 0.1 * (1 - seen / (40 * TRAINING_SAMPLES))
    assert kept[-1]["learning_rate"] == pytest.approx(full_rate * kept[-1]["workers"] / 3)


def test_the_laptop_example_falls_back_from_a_damaged_checkpoint(finished, tmp_path):
    checkpoints = finished("none")[2] / "checkpoints"
    newest = max(checkpoints.iterdir())
    newest.write_bytes(newest.read_bytes()[:5000])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    trainer = "--nproc-per-node 2 -m traincast.distributed examples/digits_averaging.py:task --epochs 42"
    files = [
        "--checkpoint-dir",
        checkpoints,
        "--statistics",
        tmp_path / "s.json",
        "--save",
        tmp_path / "model.pt",
    ]
    with hosts(1) as (host,):
        done = subprocess.run(
            ["ip", "netns", "exec", host, *torchrun, *trainer.split(), *files],
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": str(ROOT / "python"), "GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    assert (
        f"{newest} is damaged" in done.stderr
        and "epoch 40," in done.stderr
        and "epoch 39," not in done.stderr
    )
    assert json.loads(done.stdout)["evaluation"]["accuracy"] > 0.95
    assert (tmp_path / "s.html").exists() and "2.bias" in torch.load(tmp_path / "model.pt")
