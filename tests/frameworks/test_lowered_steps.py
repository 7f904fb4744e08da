"""Each trainer's lowered step, against the operators and the live bytes of the real program on the CPU."""

import json
import os
import subprocess
import sys

import pytest
import trl
from frameworks import real_steps, tiny_lm
from frameworks.real_steps import llama
from support import answers

BASE = {"batch_size": 4, "seq_len": 256, "attention": "sdpa"}

# Each has its peak elsewhere: in the loss, in a layer, at the end of the backward pass, in the update.
CASES = {
    "full": (llama(), {}),
    "eager": (llama(vocabulary=512), {"attention": "eager"}),
    "accumulated": (llama(), {"grad_accum": 2, "recompute": "full"}),
    "recomputed": (llama(vocabulary=512), {"recompute": "full"}),
    "weights": (llama(width=512), {"batch_size": 1, "seq_len": 32}),
    "lora": (llama(), {"lora_rank": 8}),
    "few-words": (llama(vocabulary=64), {}),
    "few-words-lora": (llama(vocabulary=64), {"lora_rank": 8, "recompute": "full"}),
    "lora-recomputed": (llama(), {"lora_rank": 8, "lora_targets": ["q_proj", "v_proj"], "recompute": "full"}),
}


def compare(job, real):
    ours = answers("estimate", [job], "--device", "cpu", "--precision", "fp32")[0]
    assert "error" not in ours, ours
    ratios = ours["step_flops"] / real["flops"], ours["memory_allocated_bytes"] / real["peak"]
    print(f"{ratios[0]:.4f} of the real FLOPs, {ratios[1]:.4f} of the real peak")
    assert ratios == (pytest.approx(1, rel=0.01), pytest.approx(1, rel=0.03))


def job_of(case, trainer):
    config, keys = CASES[case]
    return config, {"model": config.to_dict(), "trainer": trainer, "recompute": "none", **BASE, **keys}


@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("few-words")])
def test_the_trainer(case, tmp_path):
    config, job = job_of(case, "transformers")
    compare(job, real_steps.with_trainer(config, job, tmp_path))


@pytest.mark.parametrize("case", ["full", "weights", "lora"])
def test_a_plain_loop(case):
    config, job = job_of(case, "plain")
    compare(job, real_steps.plain_loop(config, job))


# Without Triton, TRL spells its tile out in many temporaries. Few words keep those small.
@pytest.mark.parametrize("case", ["few-words", "few-words-lora"])
def test_trl(case, tmp_path):
    config, job = job_of(case, "trl")
    more = {"processing_class": tiny_lm.make_tokenizer()}
    compare(job, real_steps.with_trainer(config, job, tmp_path, trl.SFTTrainer, trl.SFTConfig, **more))


def test_fsdp_on_gloo(tmp_path):
    job = {**job_of("full", "plain")[1], "devices": 2, "zero": 3, "sharding": "fsdp2"}
    (tmp_path / "job.json").write_text(json.dumps(job))
    ranks = [
        subprocess.Popen(
            [sys.executable, real_steps.__file__, str(rank), tmp_path],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    outputs = [rank.communicate(timeout=300)[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    compare(job, json.loads(outputs[0].splitlines()[-1]))
