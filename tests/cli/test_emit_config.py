"""plan CONFIG: what is emitted must read back as the plan, and be the user's file in all else."""

import json
import os
import random
import subprocess

import pytest
from cli.trainer_configs import AXOLOTL, FACTORY, MEGATRON, MODEL, TRL, TUNE, save
from support import answer, run

PLAN = ("--steps", 100, "--device", "A100-40GB", "--minimize", "time")
USUAL = {"zero": 0, "recompute": "none", "offload": "none", "grad_accum": 1, "lora_rank": 0}
FSDP = (
    "fsdp: full_shard auto_wrap\nfsdp_config:\n    # wraps each layer\n    activation_checkpointing: true\n"
)
FILES = {
    "axolotl": AXOLOTL,
    "axolotl with FSDP": AXOLOTL + FSDP,
    "llama-factory": FACTORY + "finetuning_type: full\ndeepspeed: ds.json  # shared\n",
    "trl": TRL + "per_device_train_batch_size: &batch 8 # é\nper_device_eval_batch_size: *batch",
    "trl with FSDP": TRL + FSDP,
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layout(job):
    return {key: job.get(key) or usual for key, usual in (USUAL | {"batch_size": 1}).items()}


def comments(text):
    return [line[line.index("#") :].lstrip("# ") for line in text.splitlines() if "#" in line]


@pytest.mark.parametrize("name", FILES)
def test_an_emitted_config_reads_back_as_the_plan(name):
    save(
        json.dumps(
            {
                "train_micro_batch_size_per_gpu": 8,
                "zero_optimization": {"stage": 2, "sub_group_size": 1e9},
                "eps": 1e-8,
            }
        ),
        "ds.json",
    )
    chance = random.Random(name)
    for zero in range(4):
        flags = [
            "--devices",
            chance.choice([2, 4]),
            "--recompute",
            chance.choice(["none", "full"]),
            "--zero",
            zero,
        ]
        flags += (
            ["--sharding", "deepspeed" if zero == 1 else chance.choice(["deepspeed", "fsdp2"])]
            if zero
            else []
        )
        done = run("plan", save(FILES[name]), *PLAN, *flags, "--risky", "--emit", "config", "--json")
        result = json.loads(done.stdout)
        job, text = result["plans"][0]["job"], result["script"]
        read = answer("estimate", save(text, "planned.yml"), "--device", "H100", "--devices", job["devices"])
        assert layout(read["job"]) == layout(job)
        assert read["global_batch"] == 8
        assert "could not be written" not in done.stderr
        assert all(any(comment in line for line in text.splitlines()) for comment in comments(FILES[name]))


def test_only_the_plans_lines_change():
    text = run(
        "plan",
        save(AXOLOTL),
        *PLAN,
        "--devices",
        1,
        "--batch-size",
        1,
        "--recompute",
        "full",
        "--emit",
        "config",
    )
    assert (
        text.stdout
        == AXOLOTL.replace("size: 2", "size: 1").replace("steps: 4", "steps: 8") + "max_steps: 100\n"
    )


def test_json_stays_json():
    arguments = {
        "model_name_or_path": MODEL,
        "per_device_train_batch_size": 4,
        "bf16": True,
        "adam_epsilon": 1e-8,
    }
    done = run("plan", save(json.dumps(arguments), "args.json"), *PLAN, "--devices", 2, "--emit", "config")
    written = json.loads(done.stdout)
    assert list(written)[:4] == list(arguments)
    assert written["per_device_train_batch_size"] * written.get("gradient_accumulation_steps", 1) == 2


def test_a_plan_keeps_weights_in_bf16_unless_they_must_be_sharded():
    def job(model):
        config = save(f"base_model: {model}\nbf16: true\nmicro_batch_size: 8\n")
        return answer("plan", config, *PLAN)["plans"][0]["job"]

    small, large = job(MODEL), job("meta-llama/Llama-3.1-8B")
    assert (small["precision"], small.get("zero", 0)) == ("bf16", 0)
    assert (large["precision"], large["zero"] > 0) == ("amp-bf16", True)


def test_a_plan_keeps_the_masters_that_fsdp_gives():
    config = save(f"base_model: {MODEL}\nbf16: true\nmicro_batch_size: 2\n{FSDP}")
    planned = save(run("plan", config, *PLAN, "--emit", "config").stdout, "planned.yml")
    assert answer("estimate", planned, "--device", "H100")["job"]["precision"] == "amp-bf16"


def test_megatrons_flags_read_back_as_the_plan():
    result = answer("plan", *PLAN, "--devices", 8, "--emit", "config", "--", *MEGATRON.split())
    job, flags = result["plans"][0]["job"], result["script"].replace("\\\n", "").split()
    read = answer("estimate", "--device", "H100", "--devices", 8, "--", *flags)
    assert (layout(read["job"]), read["global_batch"]) == (layout(job), 64)
    assert "3e-4" in flags


@pytest.mark.parametrize(
    ("text", "program", "words"),
    [
        (AXOLOTL, "axolotl", "train {} --launcher torchrun -- --nnodes 1 --nproc_per_node 2"),
        (FACTORY, "llamafactory-cli", "train {}"),
        (TRL, "trl", "sft --config {} --nnodes 1 --nproc_per_node 2"),
        (TUNE, "tune", "run --nnodes 1 --nproc_per_node 2 lora_finetune_distributed --config {}"),
    ],
    ids=["axolotl", "llama-factory", "trl", "torchtune"],
)
def test_a_script_starts_the_trainers_own_launcher(tmp_path, text, program, words):
    text += "# $(touch ran) `touch ran`\nrun_name: |\n  END_OF_CONFIG\n"
    arguments = ("plan", save(text), *PLAN, "--devices", 2, "--emit")
    save('#!/bin/sh\necho "$@"\n', program)
    os.chmod(program, 0o755)
    script = run(*arguments, "torchrun").stdout
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    started = subprocess.run(["bash", "-c", script], env=path, capture_output=True, text=True, check=True)
    (planned,) = tmp_path.glob("traincast-*")
    assert started.stdout.strip() == words.format(planned.name)
    assert planned.read_text() == run(*arguments, "config").stdout
    assert not (tmp_path / "ran").exists()
