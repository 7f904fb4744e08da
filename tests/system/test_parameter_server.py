"""The TensorFlow example, with each role in its own network namespace."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from hosts import LINK, address, hosts, wait_until
from support import ROOT

ROLES = [("chief", 0), ("ps", 0), ("worker", 0), ("worker", 1)]
STEPS = 2000


def received_bytes(process):
    lines = Path(f"/proc/{process.pid}/net/dev").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.split()[0] == f"{LINK}:")


def test_training_survives_losing_a_worker_and_uses_it_again(tmp_path):
    cluster = {"chief": [], "ps": [], "worker": []}
    for index, (role, _) in enumerate(ROLES):
        cluster[role].append(f"{address(index)}:2222")
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}

    def start(index):
        config = {"cluster": cluster, "task": {"type": ROLES[index][0], "index": ROLES[index][1]}}
        example = [
            ROOT / "examples/digits_parameter_server.py",
            f"--steps={STEPS}",
            f"--checkpoint-dir={tmp_path}",
        ]
        with open(tmp_path / f"{index}.log", "a") as log:
            return subprocess.Popen(
                ["ip", "netns", "exec", names[index], sys.executable, *example],
                env={**environment, "TF_CONFIG": json.dumps(config)},
                stdout=log,
                stderr=log,
            )

    def log(index):
        return (tmp_path / f"{index}.log").read_text()

    def reach(step):
        wait_until(lambda: f"step {step} of" in log(0) or chief.poll() is not None, f"step {step}")
        assert chief.poll() is None, log(0)

    with hosts(len(ROLES)) as names:
        chief, *servers = map(start, range(len(ROLES)))
        reach(100)
        servers[2].kill()
        reach(400)  # on one worker

        # The whole run takes less time than starting TensorFlow, so the chief is held meanwhile.
        chief.send_signal(signal.SIGSTOP)
        servers.append(start(3))
        wait_until(lambda: log(3).count("is serving") == 2, "the worker")
        before = received_bytes(servers[3])
        chief.send_signal(signal.SIGCONT)
        assert chief.wait(600) == 0, log(0)
        weights_bytes = 4 * (64 * 128 + 128 + 128 * 10 + 10)
        assert received_bytes(servers[3]) - before > 100 * weights_bytes  # it pulled them for each step
    for server in servers:
        server.wait()
    result = json.loads(next(line for line in log(0).splitlines() if line.startswith('{"steps"')))
    assert result["steps"] == STEPS and result["accuracy"] > 0.95
