"""`pilot -- COMMAND`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from cli.pilot_logs import MIB, stand_in
from support import TRAINCAST, answer, refusal, run

TRAINER = """
import time
block = bytes(range(256)) * 400_000
for epoch in range(1, 1000):
    time.sleep(0.2)
    print("finished epoch", epoch)
    if epoch == 4:
        break
"""


def test_lines_are_timed_as_they_arrive():
    pattern = ["--pattern", r"epoch (?<epoch>\d+)"]
    result = answer("pilot", *pattern, "--epochs", 3000, "--", sys.executable, "-c", TRAINER)
    observed, request = result["observed"], result["request"]
    assert (observed["state"], observed["epochs_seen"], observed["epoch_s"][0]) == ("COMPLETED", 4, None)
    assert 0 < sum(observed["epoch_s"][1:]) < observed["elapsed_s"]
    assert request["time_s"] > 3000 * request["epoch_s"]
    assert 102.4e6 < observed["peak_host_bytes"] < request["memory_bytes"] < 200e6


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="a real driver would be asked instead")
def test_gpu_memory_is_the_rise_above_what_others_hold(tmp_path):
    smi = """used=1000; test -e busy && used=4000 && touch seen
    echo "${1#*=}" | sed "s/memory.used/$used/; s/utilization.gpu/60/; s/index/0/; s/[a-z][a-z._]*/1/g" """
    training = "touch busy; until test -e seen; do sleep 0.05; done"
    path = stand_in(tmp_path, "nvidia-smi", smi)
    observed = answer("pilot", "--", "sh", "-c", training, env=path, cwd=tmp_path)["observed"]
    assert (observed["gpus"], observed["peak_gpu_bytes"]) == (1, 3000 * MIB)
    assert observed["gpu_utilization_percent"] == 60


def test_the_time_limit_ends_the_pilot():
    result = answer("pilot", "--duration", 0.3, "--", "sleep", 100)
    assert (result["observed"]["state"], result["observed"]["elapsed_s"]) == ("TIMEOUT", 0.3)
    assert "lower bound" in result["reason"]


def test_a_failing_command_shows_its_last_words():
    assert "status 3:\nno such data" in refusal("pilot", "--", "sh", "-c", "echo no such data; exit 3")
    assert "cannot run no-such-trainer" in refusal("pilot", "--", "no-such-trainer")


def test_a_command_that_fails_late_keeps_its_readings():
    script = "printf 'Epoch 1/9\\n5/5 - 7s - loss: 0.5000\\n'; exit 3"
    observed = answer("pilot", "--", "sh", "-c", script, status=1)["observed"]
    assert (observed["state"], observed["exit_status"], observed["epoch_s"]) == ("FAILED", 3, [7])


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_child_is_left_behind(tmp_path, ending):
    process = subprocess.Popen(
        [TRAINCAST, "pilot", "--json", "--", "sh", "-c", "setsid sleep 100 & echo $! >new; mv new pid; wait"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually((tmp_path / "pid").exists)
    process.send_signal(ending)
    output = process.communicate(timeout=60)[0]
    eventually(lambda: not os.path.exists(f"/proc/{int((tmp_path / 'pid').read_text())}"))
    assert ending == signal.SIGKILL or json.loads(output)["observed"]["state"] == "CANCELLED"


def test_a_bare_counter_is_enough_and_its_log_is_shown_and_kept(tmp_path):
    script = 'test -t 1 && test -t 2 && n=0 && while :; do n=$((n + 1)); echo "step $n"; sleep 0.05; done'
    done = run("pilot", "--json", "--steps", 9000, "--duration", 1.5, "--", "sh", "-c", script)
    result = json.loads(done.stdout)
    assert done.stderr.startswith("step 1\nstep 2\n")
    assert not any("lower bound" in finding for finding in result["findings"])
    assert result["request"]["time_s"] > 9000 * 0.05
    again = answer("pilot", result["observed"]["log"], "--steps", 9000)
    assert again["observed"]["steps_seen"] == result["observed"]["steps_seen"]
    assert again["request"]["step_s"] == pytest.approx(result["request"]["step_s"], rel=0.05)


def test_lines_that_come_at_once_are_timed_by_what_they_say():
    script = 'for n in 1 2 3 4; do echo "step $n loss 2.1 step_time 7.0s"; done'
    assert answer("pilot", "--", "sh", "-c", script)["observed"]["step_s"] == 7
