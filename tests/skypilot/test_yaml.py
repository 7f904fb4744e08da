"""What --emit skypilot writes, as SkyPilot reads it. .ci/checks/skypilot installs SkyPilot and runs this."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from support import answer, run

AWKWARD = ["a b", "it's", '"$HOME"', "x: y # z", "line\n  break", "tab\there", "é\u2028\\"]
RESNET = ("resnet50", "--steps", 5000, "--global-batch", 1024)
WORKERS = json.dumps([{"device": "T4", "count": 2}, {"device": "V100", "count": 1}])
CLUSTER = ("resnet32-cifar", "--batch-size", 128, "--steps", 1000, "--workers", WORKERS, "--cloud", "gcp")
CASES = [
    (
        *RESNET,
        "--device",
        "H100",
        "--devices",
        16,
        "--devices-per-node",
        8,
        "--cloud",
        "aws",
        "--",
        "python",
        "t.py",
        *AWKWARD,
    ),
    (
        *RESNET,
        "--device",
        "T4",
        "--devices",
        4,
        "--devices-per-node",
        4,
        "--cloud",
        "gcp",
        "--market",
        "spot",
    ),
    (*RESNET, "--device", "A100-SXM4-80GB", "--devices", 1, "--cloud", "runpod", "--", "t.py", *AWKWARD[:5]),
    (*CLUSTER, "--strategy", "parameter-server", "--parameter-servers", 2, "--market", "spot", "--", "t.py"),
    (*CLUSTER, "--strategy", "parameter-averaging", "--", "t.py:task"),
]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("sky")
    paths = [tmp_path / f"{index}.yaml" for index in range(len(CASES))]
    for path, words in zip(paths, CASES, strict=True):
        path.write_text(
            answer("plan", "--emit", "skypilot", *words, env={"TRAINCAST_HOME": tmp_path})["script"],
            encoding="utf-8",
        )
    command = [os.environ["SKYPILOT_PYTHON"], Path(__file__).with_name("load.py"), *paths]
    done = subprocess.run(
        command, env={"HOME": tmp_path, "PATH": os.defpath}, cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def machines(task):
    return tuple(task[key] for key in ("cloud", "instance", "accelerators", "nodes", "spot"))


def test_skypilot_reads_every_kind_of_plan(loaded):
    (aws,), (gcp,), (runpod,), served, averaged = loaded["files"]
    assert machines(aws) == ("aws", "p5.48xlarge", {"H100": 8}, 2, False)
    assert shlex.split(aws["run"])[-len(AWKWARD) :] == AWKWARD
    assert machines(gcp) == ("gcp", "n1-standard-32", {"T4": 4}, 1, True)
    assert machines(runpod) == ("runpod", None, {"A100-80GB-SXM": 1}, 1, False)
    assert shlex.split(runpod["run"]) == ["exec", "python", "t.py", *AWKWARD[:5]]

    assert [task["spot"] for task in served] == [False] * 3 + [True] * 3
    assert len({task["region"] for task in served}) == 1
    for task in served:
        config = json.loads(task["envs"]["TF_CONFIG"])
        assert config["cluster"][config["task"]["type"]][config["task"]["index"]].startswith(
            task["name"] + "-0."
        )
    assert [(task["accelerators"], task["nodes"]) for task in averaged] == [({"T4": 1}, 2), ({"V100": 1}, 1)]


def test_no_cloud_is_asked_for_what_it_lacks(loaded, tmp_path):
    assert len(loaded["missing"]) > 20
    for cloud, missing in loaded["missing"].items():
        (tmp_path / "prices.csv").write_text(
            f"cloud,device,count,usd_hour,network_gbps\n{cloud},H100,8,20,3200\n"
        )
        words = (*RESNET, "--prices", tmp_path / "prices.csv", "--devices", 16, "--emit", "skypilot")
        done = run("plan", *words, status=int("MULTI_NODE" in missing))
        assert "no cloud named" not in done.stderr
        assert "network_tier" not in done.stdout or "CUSTOM_NETWORK_TIER" not in missing, cloud


@pytest.mark.parametrize("instance", ["a3-highgpu-8g", "a3-edgegpu-8g", "a3-megagpu-8g", "a3-ultragpu-8g"])
def test_gcps_fast_network_is_asked_for_where_the_provisioner_takes_it(loaded, instance, tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text(f"cloud,instance,device,count,usd_hour,network_gbps\ngcp,{instance},H100,8,20,3200\n")
    script = run("plan", *RESNET, "--prices", prices, "--devices", 16, "--emit", "skypilot").stdout
    assert ("network_tier" in script) == (instance in loaded["tcpx"])
