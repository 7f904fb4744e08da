"""The scripts of --emit, run by bash, with the launchers replaced by programs that record their arguments."""

import json
import os
import subprocess
import sys

import pytest
from support import answer, refusal, run

PLAN = ("resnet50", "--steps", 5000, "--global-batch", 1024, "--device", "H100", "--minimize", "time")
TWO_NODES = (*PLAN, "--devices", 16, "--devices-per-node", 8)
AWKWARD = ["a b", "it's", '"$HOME"', "`touch x`", "$(touch x); &", "line\nbreak", "", "{other}", "é\\"]

RECORDER = f"""#!{sys.executable} -I
import json, os, sys
words = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
with open("calls", "a") as calls:
    print(json.dumps({{"words": words, "env": dict(os.environ)}}), file=calls)
"""


@pytest.fixture
def execute(tmp_path):
    for name in ("torchrun", "srun", "deepspeed"):
        (tmp_path / name).write_text(RECORDER)
    (tmp_path / "scontrol").write_text("#!/bin/sh\nprintf 'n1\\nn2\\nn3\\n'\n")
    for program in tmp_path.iterdir():
        program.chmod(0o755)

    def calls(script):
        names = ("HEAD", "NODE_RANK", "HOSTFILE", "SLURM_JOB_NODELIST", "SLURM_JOB_ID", "SLURM_CPUS_PER_TASK")
        env = {"PATH": f"{tmp_path}:{os.defpath}"} | {name: name.lower() for name in names}
        subprocess.run(["bash", "-c", script + "wait\n"], cwd=tmp_path, env=env, check=True)
        assert not (tmp_path / "x").exists()
        return [json.loads(line) for line in (tmp_path / "calls").read_text().splitlines()]

    return calls


@pytest.mark.parametrize("tool", ["torchrun", "sbatch", "deepspeed"])
def test_the_users_words_arrive_as_typed(tool, execute):
    result = answer("plan", *TWO_NODES, "--emit", tool, "--", "python", "t.py", "--bs={batch_size}", *AWKWARD)
    (call,) = execute(result["script"])
    batch_size = str(result["plans"][0]["job"]["batch_size"])
    start = call["words"].index("python")
    assert call["words"][start : start + 3 + len(AWKWARD)] == [
        "python",
        "t.py",
        f"--bs={batch_size}",
        *AWKWARD,
    ]
    machines = (
        {"--num_nodes=2", "--num_gpus=8"} if tool == "deepspeed" else {"--nnodes=2", "--nproc-per-node=8"}
    )
    assert machines <= set(call["words"][:start])
    assert call["env"]["TRAINCAST_BATCH_SIZE"] == batch_size


def test_sbatch_asks_for_the_plans_machines_and_more_than_its_time():
    result = answer("plan", *TWO_NODES, "--emit", "sbatch", "--", "t.py")
    assert run("plan", *TWO_NODES, "--emit", "sbatch", "--", "t.py").stdout == result["script"]
    asked = dict(line[10:].split("=") for line in result["script"].splitlines() if line.startswith("#SBATCH"))
    assert (asked["nodes"], asked["gres"]) == ("2", "gpu:h100:8")
    days, hours, minutes, _ = map(int, asked["time"].replace("-", ":").split(":"))
    assert 1 < ((days * 24 + hours) * 60 + minutes) * 60 / result["plans"][0]["total_s_high"] < 3


def test_a_deepspeed_config_reads_back_as_the_plans_job(tmp_path):
    model = ("llama-3.1-8b", "--seq-len", 2048, "--steps", 100, "--device", "A100", "--devices", 8)
    result = answer("plan", *model, "--global-batch", 64, "--emit", "deepspeed")
    (tmp_path / "ds.json").write_text(result["script"])
    job, read = result["plans"][0]["job"], answer("estimate", *model, "--from", tmp_path / "ds.json")["job"]
    assert job["zero"] > 0
    for key in ("batch_size", "grad_accum", "zero", "precision"):
        assert read[key] == job[key]


def test_a_price_list_cannot_add_a_command(tmp_path, execute):
    (tmp_path / "prices.csv").write_text('cloud,instance,device,usd_hour\n"a\ntouch x","b\ntouch x",H100,1\n')
    script = run(
        "plan",
        *PLAN,
        "--max-devices",
        1,
        "--prices",
        tmp_path / "prices.csv",
        "--emit",
        "torchrun",
        "--",
        "t.py",
    ).stdout
    assert execute(script)[0]["words"][-1] == "t.py"


CLUSTER = (
    "resnet32-cifar",
    "--batch-size",
    128,
    "--steps",
    1000,
    "--workers",
    '[{"device": "T4", "count": 2}]',
)


def test_averaging_starts_the_trainer(execute):
    words = (
        *CLUSTER,
        "--strategy",
        "parameter-averaging",
        "--averaging-frequency",
        7,
        "--emit",
        "torchrun",
        "--",
    )
    (call,) = execute(run("plan", *words, "t.py:task").stdout)
    line = " ".join(call["words"])
    assert "--nnodes=1:2 --nproc-per-node=1" in line
    assert "-m traincast.distributed t.py:task --workers 2 --batch-size 128" in line
    assert "--averaging-frequency 7 --optimizer-state keep --steps 1000" in line
    assert "FILE.py:FUNCTION" in refusal("plan", *words, "python", "t.py")


def test_each_role_gets_its_tf_config(execute):
    words = (
        *CLUSTER,
        "--strategy",
        "parameter-server",
        "--parameter-servers",
        1,
        "--emit",
        "sbatch",
        "--",
        "t.py",
    )
    configs = [json.loads(call["env"]["TF_CONFIG"]) for call in execute(run("plan", *words).stdout)]
    roles = sorted((config["task"]["type"], config["task"]["index"]) for config in configs)
    assert roles == [("chief", 0), ("ps", 0), ("worker", 0), ("worker", 1)]
    for config in configs:
        assert config["cluster"] == {
            "chief": ["n1:2223"],
            "ps": ["n1:2222"],
            "worker": ["n2:2222", "n3:2222"],
        }


def test_refusals():
    assert "no plan to write" in refusal("plan", *PLAN, "--deadline", 1, "--emit", "sbatch")
    assert "add --emit" in refusal("plan", *PLAN, "--", "t.py", status=2)
    assert "without a launcher" in refusal("plan", *PLAN, "--emit", "deepspeed", "--", "torchrun", "t.py")
    assert "PyTorch script" in refusal("plan", *PLAN, "--framework", "tensorflow", "--emit", "torchrun")


def test_the_trainer_runs_the_precision_that_was_forecast():
    words = (*CLUSTER, "--strategy", "parameter-averaging")
    precision = answer("estimate", *words)["job"]["precision"]
    assert f"--precision {precision}" in run("plan", *words, "--emit", "torchrun").stdout
    assert "does not run fp16" in refusal("plan", *words, "--precision", "fp16", "--emit", "torchrun")


def test_skypilot_is_asked_only_for_what_it_can_start(tmp_path):
    rows = [
        "runpod,8x_H100_SECURE,H100,8,1,3200",
        "azure,nd,H100,8,2,3200",
        "aws,p5,H100,8,3,3200",
        "acme,m,H100,8,4,3200",
    ]
    (tmp_path / "prices.csv").write_text(
        "\n".join(["cloud,instance,device,count,usd_hour,network_gbps", *rows, ""])
    )
    words = (*TWO_NODES, "--prices", tmp_path / "prices.csv", "--minimize", "cost")
    assert answer("plan", *words)["plans"][0]["offer"]["cloud"] == "runpod"
    assert "runpod" not in run("plan", *words, "--emit", "skypilot").stdout
    azure = run("plan", *words, "--emit", "skypilot", "--cloud", "azure")
    assert 'cloud: "azure"' in azure.stdout and "network_tier" not in azure.stdout
    aws = answer("plan", *words, "--emit", "skypilot", "--cloud", "aws")
    assert "network_tier: best" in aws["script"]
    assert aws["plans"][0]["job"]["network_gbps"] == 100  # the one EFA interface that SkyPilot attaches
    stated = run("plan", *words, "--emit", "skypilot", "--cloud", "aws", "--network-gbps", 3200)
    assert "use_internal_ips" in stated.stderr
    assert "no cloud named acme" in run("plan", *words, "--emit", "skypilot", "--cloud", "acme").stderr
    averaged = (*CLUSTER[:-1], '[{"device": "H100", "count": 2}]', "--strategy", "parameter-averaging")
    assert "cannot join machines" in refusal("plan", *averaged, "--cloud", "runpod", "--emit", "skypilot")


@pytest.mark.parametrize(("instance", "tier"), [("a3-highgpu-8g", True), ("a3-megagpu-8g", False)])
def test_gcp_is_asked_for_its_fast_network_only_where_skypilot_sets_it_up(instance, tier, tmp_path):
    prices = tmp_path / "prices.csv"
    prices.write_text(f"cloud,instance,device,count,usd_hour,network_gbps\ngcp,{instance},H100,8,90,1000\n")
    result = answer("plan", *TWO_NODES, "--prices", prices, "--emit", "skypilot")
    assert ("network_tier" in result["script"]) == tier
    assert (result["plans"][0]["job"]["network_gbps"] == 1000) == tier


@pytest.mark.parametrize("tool", ["torchrun", "sbatch", "skypilot"])
@pytest.mark.parametrize(
    "command", ["axolotl train", "trl sft", "llamafactory-cli train", "A=1 uv run axolotl train", "swift sft"]
)
def test_a_trainer_that_starts_its_own_workers_gets_no_launcher(tool, command):
    script = run("plan", *PLAN, "--devices", 4, "--emit", tool, "--", *command.split()).stdout
    assert command in script and "torchrun" not in script


def test_such_a_trainer_never_trains_alone_on_each_node(execute, tmp_path):
    assert "would train alone" in refusal("plan", *TWO_NODES, "--emit", "sbatch", "--", "trl", "sft")
    (tmp_path / "swift").write_text(RECORDER)
    (tmp_path / "swift").chmod(0o755)
    (call,) = execute(run("plan", *TWO_NODES, "--emit", "torchrun", "--", "swift", "sft").stdout)
    told = [call["env"][name] for name in ("NNODES", "NPROC_PER_NODE", "MASTER_ADDR", "PET_NODE_RANK")]
    assert told == ["2", "8", "head", "node_rank"]


@pytest.mark.parametrize(("recompute", "word"), [("none", "false"), ("full", "true")])
def test_a_switch_gets_true_or_false(recompute, word, execute):
    flags = [
        "--gradient_checkpointing",
        "{recompute}",
        "--a={gradient_checkpointing}",
        "{recompute}",
        "{bf16}",
    ]
    script = run("plan", *TWO_NODES, "--recompute", recompute, "--emit", "torchrun", "--", "t.py", *flags)
    assert execute(script.stdout)[0]["words"][-4:] == [word, f"--a={word}", recompute, "true"]


def test_deepspeed_passes_the_plan_to_the_other_nodes_and_keeps_the_users_variables(execute, tmp_path):
    (tmp_path / ".deepspeed_env").write_text("NCCL_DEBUG=INFO\nTRAINCAST_ZERO=9\nA=b c\n")
    (call,) = execute(run("plan", *TWO_NODES, "--emit", "deepspeed", "--", "t.py").stdout)
    lines = (tmp_path / ".deepspeed_env").read_text().splitlines()
    ours = [f"{name}={value}" for name, value in call["env"].items() if name.startswith("TRAINCAST_")]
    assert sorted(lines) == sorted(["NCCL_DEBUG=INFO", "A=b c", *ours]) and len(ours) > 3


ESTIMATE = ("estimate", "resnet50", "--batch-size", 128, "--steps", "1M", "--emit", "sbatch")


def directives(script):
    asked = dict(line[10:].split("=") for line in script.splitlines() if line.startswith("#SBATCH"))
    days, hours, minutes, _ = map(int, asked["time"].replace("-", ":").split(":"))
    return asked | {"time": ((days * 24 + hours) * 60 + minutes) * 60, "mem": int(asked["mem"][:-1]) * 2**20}


@pytest.mark.parametrize(
    ("flags", "gres"),
    [
        ("--device A100-80GB", "gpu:a100:1"),
        ("--device RTX-4090 --devices 4", "gpu:rtx4090:4"),
        ("--device v100l", "gpu:v100l:1"),
        ("--device H100 --gpu-type nvidia_h100_80gb_hbm3", "gpu:nvidia_h100_80gb_hbm3:1"),
        ("--device H100 --gpu-type any", "gpu:1"),
    ],
)
def test_an_estimate_becomes_a_request(flags, gres):
    result = answer(*ESTIMATE, *flags.split())
    asked = directives(result["script"])
    assert asked["gres"] == gres
    assert result["total_s_high"] < asked["time"] < 1.3 * result["total_s_high"]


@pytest.mark.parametrize("command", ["estimate", "plan"])
def test_a_slurm_cluster_has_nodes_of_eight_and_no_clouds_price(command):
    script = run(command, *ESTIMATE[1:], "--device", "H100", "--devices", 16).stdout
    assert (directives(script)["nodes"], directives(script)["gres"]) == ("2", "gpu:h100:8")
    assert " and $" not in script


def test_the_request_has_room_for_what_is_offloaded():
    job = "llama-3.1-8b --device H100 --devices 2 --zero 2 --offload optimizer --steps 9 --batch-size 1"
    asked = directives(run("estimate", *job.split(), "--emit", "sbatch").stdout)
    assert 12 * 8.03e9 < asked["mem"] < 32 * 8.03e9  # fp32 weights and Adam's two moments, at the least


@pytest.mark.parametrize("words", [ESTIMATE, ("plan", *ESTIMATE[1:], "--devices", 1)])
def test_a_long_run_becomes_a_chain(words, tmp_path):
    result = answer(*words, "--device", "T4", "--max-time", "1d")
    (tmp_path / "job.sh").write_text(result["script"])
    (tmp_path / "sbatch").write_text('#!/bin/sh\necho "$@" >> calls\necho "$(wc -l < calls);cluster"\n')
    (tmp_path / "sbatch").chmod(0o755)
    subprocess.run(["bash", "job.sh"], cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.defpath}"}, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert all(f"afterany:{index} " in call for index, call in enumerate(calls) if index)
    assert directives(result["script"])["time"] == 86400
    needed = result.get("plans", [result])[0]["total_s_high"]
    assert needed < len(calls) * 86400 < 1.4 * needed + 86400


def test_no_request_is_written_for_a_job_that_would_fail():
    assert "does not fit" in refusal(*ESTIMATE, "--device", "T4", "--batch-size", 4096)
    assert "run's length" in refusal("estimate", "resnet50", "--device", "T4", "--emit", "sbatch")
    assert "one --device" in refusal(*ESTIMATE)
    assert "too short" in refusal(*ESTIMATE, "--device", "T4", "--max-time", "30s")
    assert "gpu_type" in refusal(*ESTIMATE, "--device", "T4", "--gpu-type", "a\ntouch x")
    assert "--emit sbatch" in refusal(*ESTIMATE[:-2], "--device", "T4", "--max-time", "1d", status=2)
