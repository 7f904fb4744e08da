"""What --emit deepspeed writes, as DeepSpeed's own config class reads it.

DEEPSPEED_PATH holds DeepSpeed apart from the other packages, since transformers imports it wherever it is."""

import json
import os
import subprocess
import sys

from support import answer

JOB = ("llama-3.2-1b", "--steps", 100, "--global-batch", 64, "--device", "A100", "--minimize", "time")
CASES = [
    "--devices 1",
    "--devices 4 --zero 1 --precision amp-fp16",
    "--devices 8 --zero 2 --offload optimizer",
    "--devices 8 --zero 3 --offload parameters",
    "--devices 16 --devices-per-node 8 --zero 3 --shard-group 8",
]
READ = """
import json, sys
from unittest import mock
from deepspeed.runtime.config import DeepSpeedConfig

found = []
for text, devices in json.load(sys.stdin):
    with mock.patch.multiple("deepspeed.comm", get_rank=lambda: 0, get_world_size=lambda: devices):
        config = DeepSpeedConfig(json.loads(text))
    zero = config.zero_config
    found.append({
        "devices": config.world_size,
        "batch_size": config.train_micro_batch_size_per_gpu,
        "grad_accum": config.gradient_accumulation_steps,
        "zero": int(zero.stage),
        "shard_group": zero.zero_hpz_partition_size,
        "offload": "parameters" if zero.offload_param else "optimizer" if zero.offload_optimizer else "none",
        "fp16": config.float16_config.enabled,
    })
print(json.dumps(found))
"""


def test_deepspeed_reads_each_config_as_the_plan(tmp_path):
    env = {"TRAINCAST_HOME": tmp_path}
    results = [answer("plan", *JOB, *case.split(), "--emit", "deepspeed", env=env) for case in CASES]
    jobs = [result["plans"][0]["job"] for result in results]
    done = subprocess.run(
        [sys.executable, "-c", READ],
        input=json.dumps(
            [(result["script"], job["devices"]) for result, job in zip(results, jobs, strict=True)]
        ),
        env={
            **os.environ,
            "PYTHONPATH": os.environ["DEEPSPEED_PATH"],
            "DS_ACCELERATOR": "cpu",
            "HOME": tmp_path,
        },
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    for job, read in zip(jobs, json.loads(done.stdout.splitlines()[-1]), strict=True):
        assert read.pop("fp16") == job["precision"].endswith("fp16")
        assert read == {key: ({"shard_group": 1, "offload": "none"} | job)[key] for key in read}
